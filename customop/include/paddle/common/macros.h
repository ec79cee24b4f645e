#pragma once

#define PADDLE_API
#define PADDLE_RESTRICT __restrict__

// Other libraries define these too.
#ifndef UNUSED
#define UNUSED __attribute__((unused))
#endif
#ifndef LIKELY
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#endif
#ifndef UNLIKELY
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#endif
