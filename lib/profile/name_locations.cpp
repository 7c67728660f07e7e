#include "profile/name_locations.h"

#include <numeric>

#include "base/parallel.h"
#include "process/timed_span.h"
#include "profile/source_labels.h"
#include "profile/stack_roots.h"
#include "symbols/source_names.h"

namespace prof {
namespace {

// Those of one image, by offset.
using LocationRun = std::span<const LocationId>;

// Each function gets a file of its own number, and each frame the line that its offset says.
void unpack_source_functions(const Profile& profile, LocationRun run, ImageNames& names,
                             std::span<Profile::Function> functions) {
  names.files.clear();
  for (Profile::Function& function : functions) {
    const SourceFunction source = unpack_source_name(function.symbol);
    function.symbol = source.name;
    function.source = std::make_shared<SourceName>(SourceName{source.name, source.file, source.first_line});
    names.files.push_back(source.file);
  }
  for (size_t index = 0; index < run.size(); ++index) {
    const u32 line = SourceAddress::from_offset(profile.locations[run[index]].offset).line;
    for (u32 at = names.first_frame[index]; at < names.first_frame[index + 1]; ++at) {
      const u32 function = names.frames[at].function;
      names.frames[at] = {function, function, names.files[function].empty() ? 0 : line};
    }
  }
}

void add_image(Profile& profile, const Image& image, LocationRun run, ImageNames names) {
  const auto image_id = static_cast<ImageId>(profile.images.size());
  const auto first_function = static_cast<FunctionId>(profile.functions.size());
  const auto first_file = static_cast<u32>(profile.source_files.size());
  profile.images.push_back({image, short_name(image), names.problem, names.build});
  for (ImageNames::Function& function : names.functions) {
    profile.functions.push_back(
        {std::move(function.name), image_id, function.start, image.in_kernel(), function.labelled});
  }
  names.first_frame.resize(run.size() + 1, static_cast<u32>(names.frames.size()));
  const std::span<Profile::Function> functions = std::span(profile.functions).subspan(first_function);
  if (language_of(image) == kTimedSpans) {
    for (Profile::Function& function : functions) function.symbol = unpack_source_name(function.symbol).name;
  } else if (image.kind == Image::Kind::Source) {
    unpack_source_functions(profile, run, names, functions);
  }
  for (std::string& file : names.files) profile.source_files.push_back(std::move(file));

  for (size_t index = 0; index < run.size(); ++index) {
    Profile::Location& location = profile.locations[run[index]];
    location.image = image_id;
    location.first_frame = static_cast<u32>(profile.frames.size());
    for (const ImageNames::Frame& frame : names.frames_of(index))
      profile.frames.push_back({first_function + frame.function, first_file + frame.file, frame.line});
    if (profile.frames.size() == location.first_frame) {
      profile.frames.push_back({static_cast<FunctionId>(profile.functions.size())});
      profile.functions.push_back({{}, image_id, location.offset, image.in_kernel()});
    }
    location.frame_count = static_cast<u32>(profile.frames.size()) - location.first_frame;
  }
}

}  // namespace

void name_locations(Profile& profile, const std::function<const Image&(ImageId)>& image_with, const ImageNamer& namer) {
  const auto& locations = profile.locations;
  std::vector<LocationId> order(locations.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](LocationId a, LocationId b) {
    return std::tie(locations[a].image, locations[a].offset) < std::tie(locations[b].image, locations[b].offset);
  });
  std::vector<LocationRun> runs;
  for (size_t first = 0, end = 0; first < order.size(); first = end) {
    while (end < order.size() && locations[order[end]].image == locations[order[first]].image) ++end;
    runs.push_back(LocationRun(order).subspan(first, end - first));
  }

  const auto image_of = [&](LocationRun run) -> const Image& { return image_with(locations[run[0]].image); };
  std::vector<ImageNames> names(runs.size());
  parallel_for(runs.size(), [&](size_t index) {
    std::vector<u64> offsets;
    for (const LocationId id : runs[index]) offsets.push_back(locations[id].offset);
    names[index] = namer(image_of(runs[index]), offsets);
  });
  for (size_t index = 0; index < runs.size(); ++index) {
    add_image(profile, image_of(runs[index]), runs[index], std::move(names[index]));
  }
  settle_source_functions(profile);
  judge_walked_stacks(profile);
}

}  // namespace prof
