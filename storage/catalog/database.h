#ifndef FARSHORE_STORAGE_CATALOG_DATABASE_H_
#define FARSHORE_STORAGE_CATALOG_DATABASE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "storage/catalog/catalog.h"

namespace farshore {

// A database with the catalog's schema, in which every column is bytes.
// Unavailable means that the call can be made again, and that a write may have
// taken effect. Thread-safe.
class Database {
 public:
  struct Statement {
    // Must live as long as the process, and use $1, $2, ... in that order.
    const char* sql;
    std::vector<std::string> values;
  };
  // Gets each row's first column, and returns false if the row is malformed.
  using RowSink = absl::FunctionRef<bool(std::string_view)>;

  virtual ~Database() = default;

  // Counts a scheduler's start, and returns how many there have been.
  virtual absl::StatusOr<uint32_t> CountStart() = 0;
  // Runs the statements in one transaction.
  virtual absl::Status Write(Catalog::Survives survives,
                             std::span<const Statement> statements) = 0;
  // DataLoss if `sink` returns false.
  virtual absl::Status Read(const Statement& query, RowSink sink) = 0;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_CATALOG_DATABASE_H_
