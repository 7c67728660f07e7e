// The static probes (USDT) that a file describes in its SystemTap notes.
#pragma once

#include "sites/site_file.h"

namespace prof::sites {

// By provider and name. A place that does not hold a no-op is left out, as its note must be wrong.
std::vector<StaticProbe> read_static_probes(const SiteFile& file);

// `request` is [PROVIDER:]NAME. `place` says what `files` are, for an error.
Result<StaticProbe> search_static_probe(std::string_view request, std::span<SiteFile* const> files,
                                        std::string_view place);

}  // namespace prof::sites
