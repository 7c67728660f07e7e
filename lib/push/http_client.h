// POST requests, with libcurl. It is loaded on demand, as it brings some thirty libraries that would slow the start of
// every command.
#pragma once

#include <atomic>
#include <memory>

#include "base/result.h"

namespace prof {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string body;
};

struct HttpResponse {
  long status = 0;
  std::string headers;  // the start of their lines, as they came
  std::string body;     // its start
  u64 retry_after_s = 0;
};

// The value of the last line that starts with `name` and a colon, in any case.
std::string_view find_http_header(std::string_view lines, std::string_view name);

// It verifies certificates, follows no redirect, and keeps its connection between requests.
class HttpClient {
 public:
  // `url` is only checked. With a `ca_file`, no other authority is trusted.
  static Result<std::unique_ptr<HttpClient>> open(const std::string& url, const std::string& ca_file);
  ~HttpClient();

  // An error means that no answer came. Its errno is libcurl's code.
  Result<HttpResponse> post(const HttpRequest& request);
  // From any thread. It makes post() fail within a second, now and from now on.
  void cancel() { cancelled_ = true; }

 private:
  struct Curl;
  explicit HttpClient(std::unique_ptr<Curl> curl);

  std::unique_ptr<Curl> curl_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace prof
