// Splits UTF-8 texts into words and punctuation, and looks the tokens up in a vocabulary.
#include <string_view>
#include <unordered_map>

#include "customop/extension.h"

using customop::DataType;
using customop::pstring;
using customop::Tensor;

namespace {

bool IsSpace(unsigned char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Every byte of a character beyond ASCII has its top bit set, so none is ever cut in two.
bool IsInWord(unsigned char c) {
  return c >= 0x80 || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

void Split(std::string_view text, std::vector<std::string_view>& tokens) {
  for (size_t start = 0, end = 1; start < text.size(); start = end++) {
    if (IsSpace(text[start])) continue;
    if (IsInWord(text[start])) {
      while (end < text.size() && IsInWord(text[end])) ++end;
    }
    tokens.push_back(text.substr(start, end - start));
  }
}

// The tokens of all the texts, end to end, and how many each text has.
std::vector<Tensor> Tokenize(const Tensor& texts) {
  Tensor counts = customop::empty(texts.dims(), DataType::INT64);
  std::vector<std::string_view> found;
  for (int64_t i = 0; i < texts.numel(); ++i) {
    const size_t before = found.size();
    Split(texts.data<pstring>()[i], found);
    counts.data<int64_t>()[i] = found.size() - before;
  }
  Tensor tokens = customop::empty({found.size()}, DataType::PSTRING);
  pstring* out = tokens.data<pstring>();
  for (std::string_view token : found) *out++ = token;
  return {tokens, counts};
}

Tensor Encode(const Tensor& tokens, const Tensor& vocabulary, int64_t unknown) {
  std::unordered_map<std::string_view, int64_t> index(vocabulary.numel());
  for (int64_t i = 0; i < vocabulary.numel(); ++i) index.emplace(vocabulary.data<pstring>()[i], i);
  Tensor ids = customop::empty(tokens.dims(), DataType::INT64);
  for (int64_t i = 0; i < tokens.numel(); ++i) {
    const auto entry = index.find(tokens.data<pstring>()[i]);
    ids.data<int64_t>()[i] = entry == index.end() ? unknown : entry->second;
  }
  return ids;
}

}  // namespace

PD_BUILD_OP(tokenize)
    .Inputs({"Texts"})
    .Outputs({"Tokens", "Counts"})
    .SetKernelFn(PD_KERNEL(Tokenize));

PD_BUILD_OP(encode)
    .Inputs({"Tokens", "Vocabulary"})
    .Outputs({"Ids"})
    .Attrs({"unknown: int64_t = -1"})
    .SetKernelFn(PD_KERNEL(Encode));
