// What every unit test includes.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <stdexcept>

#include "base/result.h"

namespace prof {

// The value of a Result that must have one; an error fails the test.
template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return detail::take_value(std::move(result));
}

// The message and remedy of a Result that must be an error.
template <typename T>
std::string error_text(const Result<T>& result) {
  if (result) throw std::runtime_error("expected an error");
  return result.error().message + "\n" + result.error().remedy;
}

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

}  // namespace prof
