#ifndef FARSHORE_STORAGE_CATALOG_SQLITE_CATALOG_H_
#define FARSHORE_STORAGE_CATALOG_SQLITE_CATALOG_H_

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/catalog/sql_catalog.h"

namespace farshore {

// The SQL that takes the schema from each version to the next, starting from an
// empty file at version 0.
std::span<const std::string_view> SqliteMigrations();

// Opens or creates a catalog, and brings its schema up to date in one
// transaction. The path ":memory:" keeps it in memory.
//   FailedPrecondition: a later release wrote it.
absl::StatusOr<std::unique_ptr<SqlCatalog>> OpenSqliteCatalog(
    const std::filesystem::path& path,
    std::span<const std::string_view> migrations = SqliteMigrations());

}  // namespace farshore

#endif  // FARSHORE_STORAGE_CATALOG_SQLITE_CATALOG_H_
