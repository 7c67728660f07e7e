// The requests that Pyroscope and Parca take, and what their answers mean. Each request holds one profile, so that a
// refusal costs only that one, and nothing that was taken is sent again with it.
#pragma once

#include "push/http_client.h"
#include "push/series.h"

namespace prof {

struct StoreAnswer {
  enum class Verdict : u8 { Taken, Rejected, Later };

  Verdict verdict = Verdict::Taken;
  std::string status;  // "HTTP 429"
  std::string words;   // the server's own, without the token
  std::string remedy;
  u64 retry_after_s = 0;
};

class StoreProtocol {
 public:
  // By the end of the URL's path, else by the store, else Pyroscope's.
  static Result<StoreProtocol> choose(const PushOptions& options);

  std::string_view store_name() const;
  const std::string& url() const { return url_; }

  HttpRequest request(SeriesProfile profile, const std::string& token) const;
  StoreAnswer judge(const HttpResponse& response, const std::string& token) const;

  struct Endpoint;

 private:
  StoreProtocol(const Endpoint& endpoint, std::string url, PushOptions options)
      : endpoint_(&endpoint), url_(std::move(url)), options_(std::move(options)) {}
  std::string credentials(const std::string& token) const;

  const Endpoint* endpoint_;
  std::string url_;
  PushOptions options_;
};

}  // namespace prof
