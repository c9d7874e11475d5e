#include "worker/compile/cuda_parameters.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "re2/re2.h"
#include "worker/signature/cuda_types.h"

namespace farshore {

namespace {

// The names in the source's declaration of `entry` with `count` parameters.
// They are only for messages, so one that a macro hides stays empty.
std::vector<std::string> ParameterNames(std::string_view source,
                                        std::string_view entry, size_t count) {
  static const LazyRE2 kComment = {R"(//.*|/\*(?s:.*?)\*/)", RE2::Latin1};
  static const LazyRE2 kBareName = {R"((\w+)\s*(?:<.*)?$)", RE2::Latin1};
  static const LazyRE2 kDeclarator = {
      R"([\w>*&][\s*&(]*\b([A-Za-z_]\w*)[\s)]*(?:\[[^=]*|=.*)?$)", RE2::Latin1};
  static const LazyRE2 kKeyword = {
      "const|__restrict_*|unsigned|signed|char|short|int|long|float|double|"
      "bool"};
  std::string text(source);
  RE2::GlobalReplace(&text, *kComment, " ");
  std::string name;
  RE2::PartialMatch(entry, *kBareName, &name);
  const RE2 declaration(
      absl::StrCat(R"((?:\bvoid\s|\))\s*)", name, R"(\s*\(([^{;]*)\)\s*\{)"),
      RE2::Latin1);

  std::vector<std::string> names(count);
  std::string_view list;
  for (std::string_view rest = text;
       RE2::FindAndConsume(&rest, declaration, &list);) {
    const std::vector<std::string> parameters = SplitParameters(list);
    if (parameters.size() != count) continue;
    for (size_t i = 0; i < count; ++i) {
      RE2::PartialMatch(parameters[i], *kDeclarator, &names[i]);
      if (RE2::FullMatch(names[i], *kKeyword)) names[i].clear();
    }
    break;
  }
  return names;
}

}  // namespace

// Every identifier has a prefix, since the user's defines apply here too.
const char kSignatureHeader[] = R"(
template <class... farshore_T> struct farshore_types {};
template <class farshore_T, bool = __is_enum(farshore_T)>
struct farshore_plain { typedef farshore_T farshore_type; };
template <class farshore_T>
struct farshore_plain<farshore_T, true> { typedef __underlying_type(farshore_T) farshore_type; };
template <class... farshore_T>
__device__ farshore_types<typename farshore_plain<farshore_T>::farshore_type...>
farshore_types_of(void (*)(farshore_T...));
template <class> __global__ void farshore_signature() {}
)";

std::string SignatureExpression(std::string_view entry) {
  return absl::StrCat("farshore_signature<decltype(farshore_types_of(", entry,
                      "))>");
}

void AddParameters(const std::string& lowered, std::string_view source,
                   std::string_view entry,
                   internal::v1::CompiledProgram& program) {
  std::string list;
  RE2::FullMatch(Demangle(lowered).name,
                 R"(farshore_signature<farshore_types<(.*)> ?>)", &list);
  const std::vector<std::string> types = SplitParameters(list);
  const std::vector<std::string> names =
      ParameterNames(source, entry, types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    internal::v1::CudaParameter& parameter = *program.add_parameters();
    parameter.set_name(names[i]);
    parameter.set_type(CleanText(types[i], 1024));
  }
}

}  // namespace farshore
