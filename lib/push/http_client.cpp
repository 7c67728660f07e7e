#include "push/http_client.h"

#include <absl/strings/match.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <sys/auxv.h>

#include <array>

#include "base/file.h"
#include "base/text.h"

namespace prof {
namespace {

constexpr const char* kCurlLibrary = "libcurl.so.4";
constexpr size_t kMostKeptOfAnswer = 64 << 10;
constexpr long kConnectLimitS = 10;
constexpr long kRequestLimitS = 60;
// CURLOPT_QUICK_EXIT, which libcurl before 7.87 ignores: a request that is given up does not wait for a name server.
constexpr auto kCurlQuickExit = static_cast<CURLoption>(CURLOPTTYPE_LONG + 322);

size_t keep_answer(char* bytes, size_t /*one*/, size_t size, void* into) {
  auto& kept = *static_cast<std::string*>(into);
  kept.append(bytes, std::min(size, kMostKeptOfAnswer - kept.size()));
  return size;
}

int is_request_cancelled(void* flag, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<std::atomic<bool>*>(flag)->load() ? 1 : 0;
}

std::string remedy_for_curl(CURLcode code) {
  if (code == CURLE_PEER_FAILED_VERIFICATION)
    return "the URL must have a name that is in the server's certificate; give a private authority with --push-ca";
  if (code == CURLE_SSL_CONNECT_ERROR) return "check whether that port takes https:// or http://";
  return {};
}

}  // namespace

struct HttpClient::Curl {
  template <typename Function>
  Function* find(const char* name) {
    void* address = ::dlsym(library, name);
    complete &= address != nullptr;
    return reinterpret_cast<Function*>(address);
  }

  void* library;  // never closed, as a thread of its resolver may outlive a request
  bool complete = true;
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PROF_CURL_FUNCTION(name) decltype(::curl_##name)* name = find<decltype(::curl_##name)>("curl_" #name)
  PROF_CURL_FUNCTION(easy_init);
  PROF_CURL_FUNCTION(easy_setopt);
  PROF_CURL_FUNCTION(easy_perform);
  PROF_CURL_FUNCTION(easy_getinfo);
  PROF_CURL_FUNCTION(easy_strerror);
  PROF_CURL_FUNCTION(easy_cleanup);
  PROF_CURL_FUNCTION(slist_append);
  PROF_CURL_FUNCTION(slist_free_all);
  PROF_CURL_FUNCTION(url);
  PROF_CURL_FUNCTION(url_set);
  PROF_CURL_FUNCTION(url_cleanup);
#undef PROF_CURL_FUNCTION
  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<CURL, void (*)(CURL*)> handle{complete ? easy_init() : nullptr, easy_cleanup};
};

std::string_view find_http_header(std::string_view lines, std::string_view name) {
  const std::string start = fmt::format("{}:", name);
  std::string_view value;
  for (const std::string_view line : split(lines, '\n')) {
    if (absl::StartsWithIgnoreCase({line.data(), line.size()}, start)) value = trim(line.substr(start.size()));
  }
  return value;
}

HttpClient::HttpClient(std::unique_ptr<Curl> curl) : curl_(std::move(curl)) {}

HttpClient::~HttpClient() = default;

Result<std::unique_ptr<HttpClient>> HttpClient::open(const std::string& url, const std::string& ca_file) {
  if (::getauxval(AT_BASE) == 0) {
    return fail("this prof is static, so it cannot load libcurl, which pushing needs",
                "use the prof of the Debian package or of 'make install'");
  }
  void* library = ::dlopen(kCurlLibrary, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr)
    return fail(fmt::format("pushing needs libcurl: {}", ::dlerror()), "install it (libcurl4 on Debian and Ubuntu)");
  std::unique_ptr<HttpClient> client(new HttpClient(std::unique_ptr<Curl>(new Curl{library})));
  Curl& curl = *client->curl_;
  if (!curl.handle) return fail("cannot start libcurl", "pushing needs version 7.66 or later");

  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl.url(), curl.url_cleanup);
  if (curl.url_set(parts.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK)
    return fail_usage("--push: the URL's host or port is malformed", "for example, http://pyroscope:4040");

  const auto set = [&](CURLoption option, auto value) { curl.easy_setopt(curl.handle.get(), option, value); };
  if (!ca_file.empty()) {
    if (PROF_TRY(read_file(ca_file, AT_FDCWD, 16 << 20)).find("CERTIFICATE-----") == std::string::npos) {
      return fail(fmt::format("{} holds no certificate in the PEM format", ca_file),
                  "'openssl x509 -inform der -in FILE' converts one");
    }
    set(CURLOPT_CAINFO, ca_file.c_str());
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  set(CURLOPT_USERAGENT, "prof/" PROF_VERSION);
  set(CURLOPT_NOSIGNAL, 1L);
  set(kCurlQuickExit, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectLimitS);
  set(CURLOPT_TIMEOUT, kRequestLimitS);
  set(CURLOPT_ERRORBUFFER, curl.error.data());
  set(CURLOPT_WRITEFUNCTION, keep_answer);
  set(CURLOPT_HEADERFUNCTION, keep_answer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, is_request_cancelled);
  set(CURLOPT_XFERINFODATA, &client->cancelled_);
  return client;
}

Result<HttpResponse> HttpClient::post(const HttpRequest& request) {
  Curl& curl = *curl_;
  // Otherwise a large request would first wait for the server's leave.
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl.slist_append(nullptr, "Expect:"),
                                                                   curl.slist_free_all);
  for (const std::string& header : request.headers) curl.slist_append(headers.get(), header.c_str());
  HttpResponse response;
  const auto set = [&](CURLoption option, auto value) { curl.easy_setopt(curl.handle.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  set(CURLOPT_POSTFIELDS, request.body.data());
  set(CURLOPT_HEADERDATA, &response.headers);
  set(CURLOPT_WRITEDATA, &response.body);
  const CURLcode code = cancelled_ ? CURLE_ABORTED_BY_CALLBACK : curl.easy_perform(curl.handle.get());
  if (code != CURLE_OK) {
    return fail(Error{curl.error[0] != '\0' ? curl.error.data() : curl.easy_strerror(code), remedy_for_curl(code),
                      static_cast<int>(code)});
  }
  curl_off_t retry_after_s = 0;
  curl.easy_getinfo(curl.handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
  curl.easy_getinfo(curl.handle.get(), CURLINFO_RETRY_AFTER, &retry_after_s);
  response.retry_after_s = static_cast<u64>(std::max<curl_off_t>(retry_after_s, 0));
  return response;
}

}  // namespace prof
