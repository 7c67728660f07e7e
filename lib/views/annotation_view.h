// Annotated functions as text and as JSON.
#pragma once

#include "annotate/annotation.h"
#include "base/sink.h"
#include "profile/coverage.h"
#include "quality/quality.h"

namespace prof {

struct AnnotatedEvent {
  const Profile::Event& event;
  Weight unfiltered;
  std::vector<Annotation> functions;
  size_t left_out = 0;  // functions with samples that were past a limit
};

struct AnnotationStyle {
  bool global = false;  // shares are of the event, and not of the function
  bool by_samples = false;
  bool show_samples = false;
  bool show_period = false;
  bool show_bytes = false;
  bool show_source = true;
  bool line_summary = false;
  bool full_paths = false;
  bool fold = true;
  bool quiet = false;
  bool colour = false;
};

void write_annotation_text(Sink& out, std::span<const AnnotatedEvent> events, const Quality& quality,
                           const AnnotationStyle& style);
void write_annotation_json(Sink& out, std::span<const AnnotatedEvent> events, const Quality& quality,
                           std::span<const Notice> damage, const std::optional<Coverage>& coverage);

}  // namespace prof
