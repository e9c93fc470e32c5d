#pragma once

#include <stdexcept>
#include <string>

#include "sprl/base/types.h"

namespace sprl {

// Reaches Python as ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// A cell of X that no fit can use. Python words the message, since it knows the column names.
struct BadCell : std::exception {
  BadCell(Index row, Index column, double value) : row(row), column(column), value(value) {}
  Index row;
  Index column;
  double value;
};

}  // namespace sprl
