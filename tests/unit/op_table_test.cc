#include "protocol/op_table.h"

#include <set>

#include "tests/support/testing.h"

namespace farshore {

namespace {

TEST(OpTable, EachKindsFreeOperationIsDescribedAsFreeingIt) {
  for (size_t i = 0; i < kObjectKinds.size(); ++i) {
    const ObjectId object = {static_cast<ObjectKind>(i), 7};
    EXPECT_EQ(Describe(FreeOp(object)).frees, object) << kObjectKinds[i].name;
  }
}

TEST(OpTable, SomeOperationCreatesEachKind) {
  std::set<ObjectKind> created;
  for (int i = 0; i < v1::Op::descriptor()->field_count(); ++i) {
    v1::Op op;
    v1::Op::GetReflection()->MutableMessage(&op,
                                            v1::Op::descriptor()->field(i));
    for (const auto& [kind, number] : Describe(op).creates)
      created.insert(kind);
  }
  EXPECT_EQ(created.size(), kObjectKinds.size());
}

}  // namespace

}  // namespace farshore
