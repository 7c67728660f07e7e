#include "push/store_protocol.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "base/json.h"
#include "base/text.h"

namespace prof {

struct StoreProtocol::Endpoint {
  PushStore store;
  std::string_view path;
  std::string_view content_type;
  void (*fill)(HttpRequest& request, const SeriesProfile& profile);
};

namespace {

using Verdict = StoreAnswer::Verdict;
using StoreMessage = protozero::pbf_writer;

constexpr std::string_view kGrpcWeb = "application/grpc-web+proto";
constexpr size_t kGrpcFrameHead = 5;  // flags, and the length with its high byte first
constexpr size_t kMostQuotedBytes = 400;

// Both stores number the fields of a label and of a sample alike.
void add_store_labels(StoreMessage& parent, const SeriesLabels& labels) {
  for (const auto& [name, value] : labels) {
    StoreMessage label(parent, 1);
    label.add_string(1, name);
    label.add_string(2, value);
  }
}

void add_raw_sample(StoreMessage& series, const SeriesProfile& profile) {
  StoreMessage(series, 2).add_bytes(1, profile.pprof);
}

// push.v1.PushRequest, by the Connect protocol.
void fill_pyroscope_push(HttpRequest& request, const SeriesProfile& profile) {
  request.headers.emplace_back("Connect-Protocol-Version: 1");
  StoreMessage top(request.body);
  StoreMessage series(top, 1);
  add_store_labels(series, profile.labels);
  add_raw_sample(series, profile);
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text)
    encoded += absl::ascii_isalnum(c) ? std::string(1, c) : fmt::format("%{:02X}", static_cast<u8>(c));
  return encoded;
}

// The labels are SERVICE{NAME=VALUE,...}, which has no quoting. The server names the metric after the sample types.
void fill_pyroscope_ingest(HttpRequest& request, const SeriesProfile& profile) {
  std::string service = profile.labels.at("service_name");
  std::ranges::replace_if(
      service, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  std::vector<std::string> pairs;
  for (auto [name, value] : profile.labels) {
    std::ranges::replace_if(
        value, [](char c) { return c == '{' || c == '}' || c == ',' || c == '='; }, '_');
    if (name != "__name__" && name != "service_name") pairs.push_back(fmt::format("{}={}", name, value));
  }
  const u64 from_s = profile.start_unix_ns / kNsPerSecond;
  const u64 until_s = std::max(from_s + 1, (profile.start_unix_ns + profile.duration_ns) / kNsPerSecond);
  request.url += fmt::format("?name={}&from={}&until={}&format=pprof",
                             percent_encoded(fmt::format("{}{{{}}}", service, join(pairs, ","))), from_s, until_s);
  request.body = profile.pprof;
}

// parca.profilestore.v1alpha1.WriteRawRequest, by gRPC-Web, as Parca's own pages call it.
void fill_parca_grpc(HttpRequest& request, const SeriesProfile& profile) {
  std::string message;
  {
    StoreMessage top(message);
    top.add_bool(3, true);  // normalized: addresses are not those of one process
    StoreMessage series(top, 2);
    {
      StoreMessage label_set(series, 1);
      add_store_labels(label_set, profile.labels);
    }
    add_raw_sample(series, profile);
  }
  request.body.push_back('\0');
  for (const int shift : {24, 16, 8, 0}) request.body.push_back(static_cast<char>(message.size() >> shift));
  request.body += message;
}

// The same message, for its gateway.
void fill_parca_json(HttpRequest& request, const SeriesProfile& profile) {
  Sink out;
  JsonWriter json(out);
  json.begin_object().field("normalized", true).key("series").begin_array().begin_object();
  json.key("labels").begin_object().key("labels").begin_array();
  for (const auto& [name, value] : profile.labels)
    json.begin_object().field("name", name).field("value", value).end_object();
  json.end_array().end_object();
  json.key("samples").begin_array().begin_object().field("rawProfile", absl::Base64Escape(profile.pprof));
  json.end_object().end_array().end_object().end_array().end_object();
  request.body = out.text();
}

// The first of each store is its default.
constexpr StoreProtocol::Endpoint kStoreEndpoints[] = {
    {PushStore::Pyroscope, "/push.v1.PusherService/Push", "application/proto", fill_pyroscope_push},
    {PushStore::Pyroscope, "/ingest", "application/octet-stream", fill_pyroscope_ingest},
    {PushStore::Parca, "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw", kGrpcWeb, fill_parca_grpc},
    {PushStore::Parca, "/profiles/writeraw", "application/json", fill_parca_json},
};

constexpr const char* kCheckStoreUrl = "check the URL; it is taken for Pyroscope's unless --push-store says parca";
constexpr const char* kCheckStoreToken = "check the token, --push-user and --push-tenant";

// The status is in the last frame of the body or, without a body, among the headers.
StoreAnswer judge_grpc(const HttpResponse& response) {
  std::string_view lines = response.headers;
  for (std::string_view rest = response.body; rest.size() >= kGrpcFrameHead;) {
    size_t size = 0;
    for (const char byte : rest.substr(1, 4)) size = size << 8 | static_cast<u8>(byte);
    if ((rest[0] & 0x80) != 0 && size != 0) lines = rest.substr(kGrpcFrameHead, size);
    rest.remove_prefix(std::min(rest.size(), kGrpcFrameHead + size));
  }
  const std::optional<u64> code = parse_u64(find_http_header(lines, "grpc-status"));
  if (!code) return {Verdict::Later, "an answer that is not Parca's", "", kCheckStoreUrl};
  if (*code == 0) return {};
  constexpr u64 kInvalidArgument = 3, kPermissionDenied = 7, kOutOfRange = 11, kUnauthenticated = 16;
  return {*code == kInvalidArgument || *code == kOutOfRange ? Verdict::Rejected : Verdict::Later,
          fmt::format("gRPC status {}", *code), std::string(find_http_header(lines, "grpc-message")),
          *code == kPermissionDenied || *code == kUnauthenticated ? kCheckStoreToken : ""};
}

// Only what blames the profile itself is a rejection. A fault of the setup would otherwise empty the queue.
StoreAnswer judge_http(const HttpResponse& response) {
  const long status = response.status;
  const bool is_page = find_http_header(response.headers, "content-type").starts_with("text/html");
  StoreAnswer answer{Verdict::Later, fmt::format("HTTP {}", status), is_page ? "" : response.body};
  if (status / 100 == 2) {
    // Parca answers any path with its page, and so do proxies that want a login.
    if (is_page && !response.body.empty())
      return {Verdict::Later, "a web page, not a store's answer", "", kCheckStoreUrl};
    return {};
  }
  if (status / 100 == 3) {
    const std::string_view location = find_http_header(response.headers, "location");
    answer.words = fmt::format("a redirect to {}", location.substr(0, location.find('?')));
    answer.remedy = "prof follows no redirect; give --push the store's own URL";
  } else if (status == 400 && response.body.find("HTTPS") != std::string::npos) {
    answer.remedy = "that port takes https://";
  } else if (status == 400 || status == 413 || status == 422) {
    answer.verdict = Verdict::Rejected;
  } else if (status == 401 || status == 403) {
    answer.remedy = kCheckStoreToken;
  } else if (status == 404 || status == 405 || status == 415) {
    answer.remedy = kCheckStoreUrl;
  }
  return answer;
}

}  // namespace

Result<StoreProtocol> StoreProtocol::choose(const PushOptions& options) {
  const std::string_view after_scheme = std::string_view(options.url).substr(options.url.find("://") + 3);
  for (const Endpoint& endpoint : kStoreEndpoints) {
    if (!after_scheme.ends_with(endpoint.path)) continue;
    StoreProtocol protocol(endpoint, options.url, options);
    if (options.store == PushStore::Unsaid || options.store == endpoint.store) return protocol;
    return fail_usage(fmt::format("a URL that ends in {} is {}'s, but --push-store names the other store",
                                  endpoint.path, protocol.store_name()));
  }
  const PushStore store = options.store == PushStore::Unsaid ? PushStore::Pyroscope : options.store;
  const Endpoint& endpoint = *std::ranges::find(kStoreEndpoints, store, &Endpoint::store);
  return StoreProtocol(endpoint, options.url + std::string(endpoint.path), options);
}

std::string_view StoreProtocol::store_name() const {
  return endpoint_->store == PushStore::Parca ? "Parca" : "Pyroscope";
}

std::string StoreProtocol::credentials(const std::string& token) const {
  return options_.user.empty() ? token : absl::Base64Escape(options_.user + ":" + token);
}

HttpRequest StoreProtocol::request(SeriesProfile profile, const std::string& token) const {
  for (const auto& [name, value] : options_.labels) profile.labels[name] = value;
  HttpRequest request{url_, {fmt::format("Content-Type: {}", endpoint_->content_type)}};
  if (!options_.tenant.empty()) request.headers.push_back("X-Scope-OrgID: " + options_.tenant);
  if (!token.empty()) {
    request.headers.push_back(
        fmt::format("Authorization: {} {}", options_.user.empty() ? "Bearer" : "Basic", credentials(token)));
  }
  endpoint_->fill(request, profile);
  return request;
}

StoreAnswer StoreProtocol::judge(const HttpResponse& response, const std::string& token) const {
  const bool is_grpc = endpoint_->content_type == kGrpcWeb && response.status / 100 == 2;
  StoreAnswer answer = is_grpc ? judge_grpc(response) : judge_http(response);
  answer.retry_after_s = response.retry_after_s;
  // Some servers repeat the credentials that they refuse, whole or in part.
  if (!token.empty() && answer.remedy == kCheckStoreToken) answer.words.clear();
  if (!token.empty()) absl::StrReplaceAll({{credentials(token), "[token]"}, {token, "[token]"}}, &answer.words);
  answer.words = printable(trim(answer.words).substr(0, kMostQuotedBytes));
  return answer;
}

}  // namespace prof
