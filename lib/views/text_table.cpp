#include "views/text_table.h"

#include <algorithm>

#include "base/result.h"
#include "base/types.h"

namespace prof {
namespace {

constexpr size_t kWideColumn = 48;
constexpr size_t kWidestColumn = 100;

// On a terminal. fmt knows which characters take two columns, and tells by how little it pads them.
size_t width_on_screen(std::string_view text) {
  u8 bits = 0;
  for (const char byte : text) bits |= static_cast<u8>(byte);
  return bits < 0x80 ? text.size() : 2 * text.size() - fmt::formatted_size("{:<{}}", text, text.size());
}

// A name that is much longer than most pushes its own row along, and not every row.
size_t common_width(std::vector<size_t> widths) {
  if (widths.empty()) return 0;
  std::ranges::sort(widths);
  const size_t limit = std::clamp(widths[(widths.size() - 1) / 2] * 3 / 2, kWideColumn, kWidestColumn);
  const auto too_wide = std::ranges::upper_bound(widths, limit);
  return too_wide == widths.begin() ? limit : *(too_wide - 1);
}

// With the separator's first character kept out of fields, no end of one can be mistaken for a part of it.
void keep_separator_out(std::string& out, size_t start, std::string_view separator) {
  const auto starts_character = [](char byte) { return (static_cast<u8>(byte) & 0xc0) != 0x80; };
  const std::string_view first(separator.begin(),
                               std::find_if(separator.begin() + 1, separator.end(), starts_character));
  for (size_t at = out.find(first, start); at != std::string::npos; at = out.find(first, at + 1))
    out.replace(at, first.size(), ".");
}

}  // namespace

void TableLayout::add_column(TextColumn column, size_t rows, const CellWriter& write_row) {
  if (column.width == 0 && look_.separator.empty()) {
    std::vector<size_t> widths(rows);
    std::string text;
    for (size_t row = 0; row < rows; ++row) {
      text.clear();
      write_row(text, row);
      widths[row] = width_on_screen(text);
    }
    column.width = std::max(look_.headings ? column.heading.size() : 0, common_width(std::move(widths)));
  }
  columns_.push_back(column);
}

void TableLayout::append_cells(std::string& out, const CellWriter& write_column) const {
  const bool aligned = look_.separator.empty();
  for (size_t index = 0; index < columns_.size(); ++index) {
    const TextColumn& column = columns_[index];
    if (index > 0) aligned ? out.append(column.gap, ' ') : out.append(look_.separator);
    const size_t start = out.size();
    write_column(out, index);
    if (!aligned) {
      keep_separator_out(out, start, look_.separator);
    } else if (!column.is_name || index + 1 < columns_.size()) {
      const size_t width = std::min(column.width, width_on_screen(std::string_view(out).substr(start)));
      out.insert(column.is_name ? out.size() : start, column.width - width, ' ');
    }
  }
}

void TableLayout::append_line(std::string& out, const CellWriter& write_column) const {
  if (look_.separator.empty()) out += look_.margin;
  append_cells(out, write_column);
}

std::string TableLayout::headings() const {
  std::string line(look_.heading_margin);
  append_cells(line, [this](std::string& out, size_t column) { out += columns_[column].heading; });
  return line;
}

std::string TableLayout::rule() const {
  std::string line(look_.heading_margin);
  append_cells(line, [this](std::string& out, size_t column) { out.append(columns_[column].width, '.'); });
  return line;
}

}  // namespace prof
