// What the checks found, as text or JSON.
#pragma once

#include <span>

#include "base/sink.h"
#include "doctor/checks.h"
#include "host/machine.h"

namespace prof {

void print_diagnoses(const Machine& machine, std::span<const Diagnosis> diagnoses, Sink& out);
void print_diagnoses_json(const Machine& machine, std::span<const Diagnosis> diagnoses, Sink& out);

}  // namespace prof
