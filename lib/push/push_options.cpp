#include "push/push_options.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "base/typed_text.h"

namespace prof {
namespace {

// By default Pyroscope takes 30 labels, some of them its own, with values of 2048 bytes.
constexpr size_t kMostExtraLabels = 16;
constexpr size_t kLongestLabelText = 1024;
constexpr off_t kLargestTokenFile = 64 << 10;

bool is_one_word(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isgraph); }

Result<std::string> token_in(std::string_view text, std::string_view source) {
  text = trim(text);
  if (text.empty()) return fail(fmt::format("{} holds no token", source));
  if (text.find('\n') != std::string_view::npos || printable(text) != text)
    return fail(fmt::format("{} holds several lines or control characters", source), "it must hold the token alone");
  return std::string(text);
}

Result<std::string> read_token_file(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return fail_errno(errno, "cannot read the token in " + path);
  // A pipe could be read only once, and might never end.
  if (!S_ISREG(status.st_mode) || status.st_size > kLargestTokenFile) {
    return fail(fmt::format("cannot read the token in {}, which is not an ordinary file of at most 64 KB", path),
                fmt::format("save the token in a file of its own, or set {}", PushOptions::kTokenVariable));
  }
  return token_in(PROF_TRY(read_text_file(path)), path);
}

}  // namespace

Result<std::string> parse_push_url(std::string_view text) {
  std::string url(trim(text));
  if (url.find_first_of("@?#") != std::string::npos) {
    return fail("the URL may hold no user, password or query, as anyone on the machine can read a command line",
                fmt::format("use --push-user, and --push-token-file or {}", PushOptions::kTokenVariable));
  }
  const size_t colon = url.find("://");
  const std::string scheme = absl::AsciiStrToLower(url.substr(0, colon));
  while (url.ends_with('/')) url.pop_back();
  if (colon == std::string::npos || (scheme != "http" && scheme != "https"))
    return fail("the URL must start with https:// or http://", "for example, http://pyroscope:4040");
  if (url.size() <= colon + 3 || url[colon + 3] == '/') return fail("the URL names no host");
  if (!is_one_word(url)) return fail("the URL holds a space or a character outside ASCII");
  return scheme + url.substr(colon);
}

Status add_push_label(SeriesLabels& labels, std::string_view text) {
  const size_t equals = text.find('=');
  const std::string name(trim(text.substr(0, equals)));
  const std::string_view value = equals == std::string_view::npos ? "" : trim(text.substr(equals + 1));
  if (name.empty() || value.empty()) return fail(fmt::format("'{}' is not NAME=VALUE", text));
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!std::ranges::all_of(name, is_allowed) || absl::ascii_isdigit(name[0]) || name.starts_with("__")) {
    return fail(fmt::format("the stores take no label called '{}'", name),
                "use letters, digits and _, and start with neither a digit nor __");
  }
  if (name == "service_name" || name == "container" || name == "pod" || name == "namespace")
    return fail(fmt::format("prof sets the label '{}' itself, for each series", name), "choose another name");
  if (const size_t comma = value.find(','); value.find('=', comma) != std::string_view::npos)
    return fail(fmt::format("'{}' looks like several labels", text), "give --push-label once for each");
  if (std::max(name.size(), value.size()) > kLongestLabelText)
    return fail(fmt::format("a label's name and value may have at most {} bytes each", kLongestLabelText));
  if (!labels.emplace(name, to_label_value(value)).second) return fail(fmt::format("'{}' is given twice", name));
  if (labels.size() > kMostExtraLabels) return fail(fmt::format("at most {} labels may be added", kMostExtraLabels));
  return {};
}

Result<std::string> parse_header_value(std::string_view text) {
  text = trim(text);
  if (text.empty()) return fail("it is empty");
  if (printable(text) != text) return fail("it holds a control character");
  return std::string(text);
}

Result<std::string> read_push_token(const PushOptions& options) {
  const bool in_file = !options.token_file.empty();
  if (!in_file && options.token.empty()) return std::string();
  std::string token =
      PROF_TRY(in_file ? read_token_file(options.token_file) : token_in(options.token, PushOptions::kTokenVariable));
  if (options.user.empty() && !is_one_word(token)) {
    return fail(fmt::format("{} holds a space or a character outside ASCII, which no bearer token has",
                            in_file ? options.token_file : PushOptions::kTokenVariable),
                "it must hold the token alone, without the word Bearer; a password needs --push-user");
  }
  return token;
}

std::string to_label_value(std::string_view raw) { return valid_utf8(printable(raw).substr(0, kLongestLabelText)); }

}  // namespace prof
