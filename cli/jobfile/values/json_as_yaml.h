#ifndef FARSHORE_CLI_JOBFILE_VALUES_JSON_AS_YAML_H_
#define FARSHORE_CLI_JOBFILE_VALUES_JSON_AS_YAML_H_

#include <string>
#include <string_view>

namespace farshore::cli {

// Whether `text` starts as a JSON object with a key does.
bool LooksLikeJson(std::string_view text);

// Rewrites the JSON that yaml-cpp refuses: surrogate pairs, tabs, and a line
// break before a colon. Everything else keeps its line, which a JSON library
// would not tell.
std::string JsonAsYaml(std::string_view json);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_VALUES_JSON_AS_YAML_H_
