#include "prof/push_flags.h"

#include <strings.h>

#include <cstdlib>
#include <cstring>

#include "base/text.h"

namespace prof {
namespace {

Result<PushStore> parse_push_store(std::string_view text) {
  const std::string name(trim(text));
  if (::strcasecmp(name.c_str(), "pyroscope") == 0) return PushStore::Pyroscope;
  if (::strcasecmp(name.c_str(), "parca") == 0) return PushStore::Parca;
  return fail(fmt::format("'{}' is neither pyroscope nor parca", text));
}

Result<std::string> parse_push_user(std::string_view text) {
  if (text.find(':') == std::string_view::npos) return parse_header_value(text);
  return fail("it takes the name alone, as anyone on the machine can read a command line",
              fmt::format("give the password in --push-token-file or {}", PushOptions::kTokenVariable));
}

// An unset variable in a script must not quietly turn off a token or an authority.
Result<std::string> parse_push_file(std::string_view text) {
  if (text.empty()) return fail("the file's name is empty");
  return std::string(text);
}

}  // namespace

void declare_push_flags(CommandLine& line, PushOptions& options) {
  line.section("Pushing to a store");
  line.option("--push", "URL", "send each interval as pprof to the Pyroscope at URL, or to a Parca",
              [&options](std::string_view text) -> Status {
                if (!options.url.empty()) return fail("an agent pushes to one store");
                options.url = PROF_TRY(parse_push_url(text));
                return {};
              });
  line.option("--push-store", "STORE", "pyroscope (the default) or parca",
              store_parsed(options.store, parse_push_store));
  line.suggest({"pyroscope", "parca"});
  line.option("--push-label", "NAME=VALUE", "a label for every series; may be repeated",
              [&options](std::string_view text) { return add_push_label(options.labels, text); });
  line.option("--push-token-file", "FILE", "holds the bearer token, or the password (default $PROF_PUSH_TOKEN)",
              store_parsed(options.token_file, parse_push_file));
  line.option("--push-user", "NAME", "use basic authentication, with the token as the password",
              store_parsed(options.user, parse_push_user));
  line.option("--push-tenant", "ID", "the tenant, for the header X-Scope-OrgID",
              store_parsed(options.tenant, parse_header_value));
  line.option("--push-ca", "FILE", "trust the authorities in this PEM file, instead of the system's",
              store_parsed(options.ca_file, parse_push_file));
}

Status complete_push_options(PushOptions& options) {
  if (char* token = std::getenv(PushOptions::kTokenVariable)) {
    options.token = token;
    // /proc/PID/environ would go on showing it, and a sample of this thread's stack could copy it.
    std::memset(token, 0, options.token.size());
    ::unsetenv(PushOptions::kTokenVariable);
  }
  if (options.url.empty()) {
    if (options.store == PushStore::Unsaid && options.labels.empty() && options.token_file.empty() &&
        options.user.empty() && options.tenant.empty() && options.ca_file.empty()) {
      return {};
    }
    return fail_usage("the flags that start with --push- need --push URL");
  }
  if (!options.user.empty() && options.token.empty() && options.token_file.empty()) {
    return fail_usage("--push-user needs a password",
                      fmt::format("give it in --push-token-file or {}", PushOptions::kTokenVariable));
  }
  if (!options.ca_file.empty() && !options.url.starts_with("https:"))
    return fail_usage("--push-ca needs a URL that starts with https://");
  return {};
}

}  // namespace prof
