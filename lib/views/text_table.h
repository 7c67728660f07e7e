// Rows under headings, in aligned columns or between separators: every table that a reader prints as text.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace prof {

struct TextColumn {
  std::string_view heading;
  bool is_name = false;  // names stand on the left, and figures on the right
  size_t width = 0;      // 0 to fit its cells. A longer cell pushes its own row along.
  size_t gap = 2;        // before it
};

struct TableLook {
  std::string_view heading_margin = "# ";
  std::string_view margin = "  ";
  bool headings = true;        // without them, a column may be narrower than its heading
  std::string_view separator;  // between fields, instead of aligning them
};

// What does not depend on the type of the rows.
class TableLayout {
 public:
  // These lines, like rows, are without their newlines.
  std::string headings() const;
  std::string rule() const;

 protected:
  using CellWriter = std::function<void(std::string& out, size_t index)>;

  explicit TableLayout(TableLook look) : look_(look) {}
  void add_column(TextColumn column, size_t rows, const CellWriter& write_row);
  void append_line(std::string& out, const CellWriter& write_column) const;

 private:
  void append_cells(std::string& out, const CellWriter& write_column) const;

  TableLook look_;
  std::vector<TextColumn> columns_;
};

// Several threads may print rows at once.
template <typename Row>
class TextTable : public TableLayout {
 public:
  // Columns are fitted to `rows`, which must outlive it.
  explicit TextTable(std::span<const Row> rows, TableLook look = {}) : TableLayout(look), rows_(rows) {}

  // `text_of(row)` must be printable(). A coloured text comes already padded to the column's given width.
  template <typename TextOf>
  void add(TextColumn column, TextOf text_of) {
    cells_.emplace_back([text_of](std::string& out, const Row& row) { out += text_of(row); });
    add_column(column, rows_.size(), [this](std::string& out, size_t row) { cells_.back()(out, rows_[row]); });
  }

  void append(std::string& out, const Row& row) const {
    append_line(out, [this, &row](std::string& text, size_t column) { cells_[column](text, row); });
  }
  std::string line(const Row& row) const {
    std::string text;
    append(text, row);
    return text;
  }

 private:
  std::span<const Row> rows_;
  std::vector<std::function<void(std::string&, const Row&)>> cells_;
};

}  // namespace prof
