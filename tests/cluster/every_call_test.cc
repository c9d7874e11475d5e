// Calls every method in proto/, so that a new one cannot go unguarded.

#include <grpcpp/generic/generic_stub.h>

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "services/security/authenticator.h"
#include "tests/cluster/secured.h"

namespace farshore {
namespace {

namespace pb = google::protobuf;

std::vector<const pb::MethodDescriptor*> EveryMethod() {
  const std::filesystem::path root = FARSHORE_SOURCE_DIR "/proto";
  std::vector<const pb::MethodDescriptor*> methods;
  for (const std::filesystem::path& path :
       std::filesystem::recursive_directory_iterator(root)) {
    if (path.extension() != ".proto" ||
        !absl::StrContains(ReadFile(path).value(), "\nservice ")) {
      continue;
    }
    const pb::FileDescriptor* file =
        pb::DescriptorPool::generated_pool()->FindFileByName(
            path.lexically_relative(root).native());
    ABSL_CHECK(file) << path << " is not linked into this test";
    for (int s = 0; s < file->service_count(); ++s) {
      for (int m = 0; m < file->service(s)->method_count(); ++m) {
        methods.push_back(file->service(s)->method(m));
      }
    }
  }
  return methods;
}

// By the names of the fields that take them.
using Names = std::map<std::string, std::string, std::less<>>;

Names NamesOf(const std::string& session, const std::string& job,
              const std::string& blob, const std::string& checkpoint) {
  return {{"session_id", session},    {"job_id", job},
          {"digest", blob},           {"digests", blob},
          {"checkpoint", checkpoint}, {"name", checkpoint}};
}

// Returns whether `message`, or one up to `depth` below it, took any.
bool SetNames(const Names& names, pb::Message& message, int depth = 1) {
  const pb::Reflection& fields = *message.GetReflection();
  bool took = false;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const pb::FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (const auto it = names.find(field->name()); it != names.end()) {
      if (field->type() == pb::FieldDescriptor::TYPE_BOOL) {
        fields.SetBool(&message, field, true);
      } else if (field->is_repeated()) {
        fields.AddString(&message, field, it->second);
      } else {
        fields.SetString(&message, field, it->second);
      }
      took = true;
    } else if (depth > 0 && field->message_type() && !field->is_repeated() &&
               field->name() != "device") {
      if (SetNames(names, *fields.MutableMessage(&message, field), depth - 1)) {
        took = true;
      } else {
        fields.ClearField(&message, field);
      }
    }
  }
  return took;
}

struct Answer {
  std::string Text() const { return status.ToString() + first_reply; }

  absl::Status status;
  std::string first_reply;
  // Whether the request had a field for any of the names.
  bool named = false;
};

class EveryCall : public Secured {
 protected:
  std::vector<std::string> Servers() const {
    return {address(), workers_.front().address()};
  }

  // One request, whatever kind of method it is. The name `all_tenants` sets
  // that flag.
  Answer Call(const std::string& server, const std::string& token,
              const pb::MethodDescriptor& method, const Names& names = {},
              const std::string& session_credential = "") const {
    const std::unique_ptr<pb::Message> request(
        pb::MessageFactory::generated_factory()
            ->GetPrototype(method.input_type())
            ->New());
    Answer answer{.named = SetNames(names, *request)};
    grpc::ClientContext context;
    SetTimeout(context, absl::Minutes(1));
    if (!session_credential.empty())
      context.AddMetadata(kCredentialKey, session_credential);
    grpc::CompletionQueue queue;
    const auto await = [&] {
      void* tag = nullptr;
      bool ok = false;
      return queue.Next(&tag, &ok) && ok;
    };
    grpc::GenericStub stub(Dial(server, Showing(token).ForAnyServer()));
    const auto call = stub.PrepareCall(
        &context,
        absl::StrCat("/", method.service()->full_name(), "/", method.name()),
        &queue);
    call->StartCall(&context);
    await();
    const grpc::Slice bytes(request->SerializeAsString());
    call->WriteLast(grpc::ByteBuffer(&bytes, 1), {}, &context);
    await();
    grpc::ByteBuffer reply;
    call->Read(&reply, &context);
    if (grpc::Slice all; await() && reply.DumpToSingleSlice(&all).ok()) {
      answer.first_reply.assign(all.begin(), all.end());
    }
    grpc::Status status;
    call->Finish(&status, &context);
    await();
    answer.status = FromGrpc(status);
    return answer;
  }
};

TEST_F(EveryCall, NeedsAValidTokenOfTheRightRole) {
  Revoke(revocable_);
  const std::vector<const pb::MethodDescriptor*> methods = EveryMethod();
  const pb::MethodDescriptor& any = *v1::GetSessionRequest::descriptor()
                                         ->file()
                                         ->FindServiceByName("DeviceService")
                                         ->FindMethodByName("GetSession");
  for (const std::string& server : Servers()) {
    ASSERT_TRUE(Eventually([&] {
      return absl::IsUnauthenticated(Call(server, revocable_, any).status);
    }));
  }
  ASSERT_GE(methods.size(), 46);
  for (const pb::MethodDescriptor* method : methods) {
    const std::string_view name = method->full_name();
    if (name.starts_with("grpc.health.")) continue;
    std::vector<std::string> wrong_roles = {worker_};
    if (name.starts_with("farshore.internal.")) wrong_roles = {alice_, admin_};
    if (name.ends_with(".DrainWorker")) wrong_roles.push_back(alice_);
    if (absl::StrContains(name, ".WorkerService.") &&
        !name.ends_with(".PullExport"))
      wrong_roles.push_back(worker_);

    int served = 0;
    for (const std::string& server : Servers()) {
      SCOPED_TRACE(absl::StrCat(name, " at ", server));
      if (absl::IsUnimplemented(Call(server, "", *method).status)) continue;
      ++served;
      for (const std::string& token :
           {std::string(), alice_ + "0", revocable_}) {
        const Answer answer = Call(server, token, *method);
        EXPECT_TRUE(Fails(answer.status, kUnauthenticated, "token"));
        EXPECT_THAT(answer.first_reply, IsEmpty());
      }
      for (const std::string& token : wrong_roles) {
        const Answer answer = Call(server, token, *method);
        EXPECT_TRUE(Fails(answer.status, kPermissionDenied, "this is for"));
        EXPECT_THAT(answer.first_reply, IsEmpty());
      }
    }
    EXPECT_GT(served, 0) << name;
  }
}

TEST_F(EveryCall, AnswersAnotherTenantAsIfNothingWereThere) {
  const client::Client alice = As(alice_);
  Tally tally(alice);
  ASSERT_OK(tally.session().Save("of-alice", {}));
  // No job of hers gets a session now, so this one runs until it is cancelled.
  SetQuota("--sessions", "1");
  const std::string job = SubmitAs(alice_, 1).value().job_id();
  const std::string blob =
      alice.blobs().UploadWhole(std::string_view("private")).value();
  const Names real = NamesOf(tally.session().id(), job, blob, "of-alice");
  const Names absent = NamesOf(std::string(tally.session().id().size(), 'a'),
                               std::string(job.size(), 'b'),
                               std::string(blob.size(), 'c'), "of-no-one");
  std::vector<std::pair<std::string, std::string>> to_absent;
  for (const auto& [field, name] : real)
    to_absent.emplace_back(name, absent.at(field));

  // Even a session's own credential does not help.
  v1::LocateSessionResponse located;
  const std::vector<const pb::MethodDescriptor*> methods = EveryMethod();
  const auto method_named = [&](std::string_view name) {
    return *std::ranges::find(methods, name, &pb::MethodDescriptor::full_name);
  };
  ASSERT_TRUE(located.ParseFromString(
      Call(address(), alice_,
           *method_named("farshore.v1.DeviceService.LocateSession"), real)
          .first_reply));
  const std::string& credential = located.direct_credential();
  for (const std::string& server : Servers()) {
    ASSERT_OK(Call(server, alice_,
                   *method_named("farshore.v1.DeviceService.GetSession"), real,
                   credential)
                  .status);
  }

  // What an admin gets for another tenant's objects, where that is no
  // NOT_FOUND.
  const std::map<std::string_view, absl::StatusCode> for_admin = {
      {"CancelJob", absl::StatusCode::kOk},
      {"TerminateSession", absl::StatusCode::kOk},
      {"GetJob", kPermissionDenied},
      {"WatchJob", kPermissionDenied},
      {"ListResults", kPermissionDenied},
      {"ReleaseJob", kPermissionDenied}};

  // Returns how many calls were answered with NOT_FOUND.
  const auto walk = [&](const std::string& token) {
    int not_found = 0;
    for (const pb::MethodDescriptor* method : methods) {
      if (!method->full_name().starts_with("farshore.v1.")) continue;
      if (token == admin_ && for_admin.contains(method->name())) continue;
      for (const std::string& server : Servers()) {
        SCOPED_TRACE(absl::StrCat(method->full_name(), " at ", server));
        const Answer before = Call(server, token, *method, absent, credential);
        const Answer answer = Call(server, token, *method, real, credential);
        const Answer after = Call(server, token, *method, absent, credential);
        const std::string text = absl::StrReplaceAll(answer.Text(), to_absent);
        if (answer.named) {
          EXPECT_THAT(text, testing::AnyOf(before.Text(), after.Text()));
        } else {
          EXPECT_EQ(text, answer.Text());
        }
        not_found += absl::IsNotFound(answer.status) ? 1 : 0;
      }
    }
    return not_found;
  };
  // The fixture has restarted the scheduler, which answers otherwise at first.
  walk(bob_);
  ASSERT_TRUE(Eventually([&] {
    return absl::IsNotFound(
        Call(address(), bob_,
             *method_named("farshore.v1.DeviceService.GetSession"), absent)
            .status);
  }));
  const int not_found = walk(bob_);
  EXPECT_GE(not_found, 29);
  // The one more is DrainWorker, which a user may not call.
  EXPECT_EQ(walk(admin_), not_found - std::ssize(for_admin) + 1);
  EXPECT_EQ(tally.AddAndRead().value(), 1);
  EXPECT_EQ(alice.ListCheckpoints().value().size(), 1);
  EXPECT_EQ(alice.jobs().Get(job).value().state(), v1::JOB_STATE_RUNNING);

  for (const pb::MethodDescriptor* method : methods) {
    if (const auto it = for_admin.find(method->name()); it != for_admin.end()) {
      EXPECT_EQ(Call(address(), admin_, *method, real).status.code(),
                it->second)
          << method->name();
    }
  }
  EXPECT_TRUE(Fails(tally.AddAndRead(), kFailedPrecondition, "by an admin"));
  EXPECT_EQ(alice.jobs().Get(job).value().cancel_reason(),
            "an admin cancelled it");
}

TEST_F(EveryCall, ListsAllTenantsOnlyForAnAdmin) {
  Tally tally(As(alice_));
  const std::string job = RunAs(alice_, 1).job_id();
  const Names all_tenants = {{"all_tenants", ""}};
  std::string seen_by_admin;
  for (const pb::MethodDescriptor* method : EveryMethod()) {
    if (!method->input_type()->FindFieldByName("all_tenants")) continue;
    SCOPED_TRACE(method->full_name());
    for (const std::string& user : {alice_, bob_}) {
      const Answer answer = Call(address(), user, *method, all_tenants);
      EXPECT_TRUE(Fails(answer.status, kPermissionDenied, "for an admin"));
      EXPECT_THAT(answer.first_reply, IsEmpty());
    }
    seen_by_admin += Call(address(), admin_, *method, all_tenants).first_reply;
  }
  EXPECT_THAT(seen_by_admin, HasSubstr(tally.session().id()));
  EXPECT_THAT(seen_by_admin, HasSubstr(job));
  EXPECT_EQ(As(bob_).jobs().ListPages(false).value().ByteSizeLong(), 0);
}

}  // namespace
}  // namespace farshore
