#include "paddle/extension.h"
