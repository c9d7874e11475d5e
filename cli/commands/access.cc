// The subcommands that make credentials and edit an access file. None calls a
// server.

#include <algorithm>
#include <iostream>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/commands/commands.h"
#include "cli/print/output.h"
#include "common/names.h"
#include "common/os/file.h"
#include "common/text.h"
#include "services/security/access_file.h"
#include "services/security/certificates.h"

namespace farshore::cli {
namespace {

using internal::v1::Access;

// Refuses to create the file: no scheduler would read one at a mistyped path.
absl::Status EditExisting(const std::filesystem::path& file,
                          absl::FunctionRef<absl::Status(Access&)> edit) {
  ABSL_RETURN_IF_ERROR(ReadAccess(file).status());
  return EditAccess(file, edit);
}

absl::Status IssueFirstTokens(const std::filesystem::path& folder,
                              Access& access) {
  internal::v1::Token token;
  token.set_note("made by `farshore credentials`");
  token.set_role(internal::v1::ROLE_WORKER);
  ABSL_RETURN_IF_ERROR(WriteSecretFile(folder / "worker.token",
                                       IssueToken(token, access) + "\n"));
  token.set_role(internal::v1::ROLE_ADMIN);
  token.set_tenant(kDefaultTenant);
  return WriteSecretFile(folder / "admin.token",
                         IssueToken(token, access) + "\n");
}

}  // namespace

absl::Status MakeCredentials(const AccessFlags& flags) {
  const std::filesystem::path& folder = flags.folder;
  ABSL_ASSIGN_OR_RETURN(std::vector<std::string> hosts,
                        CertifiedHosts({.tls = folder / "scheduler"}));
  if (hosts.empty() || !flags.hosts.empty()) {
    hosts = flags.hosts;
    hosts.insert(hosts.end(), {"localhost", "127.0.0.1", "::1"});
  }
  ABSL_RETURN_IF_ERROR(EnsureAuthority(folder));
  ABSL_RETURN_IF_ERROR(IssueCertificate(folder, {.tls = folder / "scheduler"},
                                        hosts, flags.days));
  ABSL_RETURN_IF_ERROR(
      IssueCertificate(folder, {.tls = folder / "worker"}, {}, flags.days));
  if (!std::filesystem::exists(folder / "access.json")) {
    ABSL_RETURN_IF_ERROR(EditAccess(
        folder / "access.json",
        [&](Access& access) { return IssueFirstTokens(folder, access); }));
  }
  const auto in = [&](const char* name) { return (folder / name).native(); };
  std::cout << "The certificates last " << flags.days
            << " days; run this again to renew them. Keep " << in("ca.key")
            << " off the servers.\n\n";
  PrintTable(
      {{"FOR", "USE"},
       {"a scheduler", absl::StrCat("--tls ", in("scheduler"), " --access ",
                                    in("access.json"))},
       {"a worker", absl::StrCat("--tls ", in("worker"), " --token-file ",
                                 in("worker.token"))},
       {"you", absl::StrCat("export FARSHORE_CA=", in("ca.crt"),
                            " FARSHORE_TOKEN_FILE=", in("admin.token"))}});
  return absl::OkStatus();
}

absl::Status CreateToken(const AccessFlags& flags) {
  internal::v1::Token wanted = flags.token;
  if (wanted.tenant().empty() && wanted.role() != internal::v1::ROLE_WORKER)
    wanted.set_tenant(kDefaultTenant);
  std::string text;
  ABSL_RETURN_IF_ERROR(EditExisting(flags.file, [&](Access& access) {
    text = IssueToken(wanted, access);
    return absl::OkStatus();
  }));
  if (flags.token.tenant().empty() &&
      wanted.role() == internal::v1::ROLE_USER) {
    std::cerr << "without --tenant, this user shares the sessions, jobs and "
                 "blobs of the tenant "
              << Quoted(kDefaultTenant) << "\n";
  }
  std::cout << text << "\n";
  return absl::OkStatus();
}

absl::Status ListTokens(const AccessFlags& flags, bool json) {
  ABSL_ASSIGN_OR_RETURN(Access access, ReadAccess(flags.file));
  std::vector<std::vector<std::string>> rows = {
      {"ID", "ROLE", "TENANT", "CREATED", "NOTE"}};
  for (internal::v1::Token& token : *access.mutable_tokens()) {
    token.clear_sha256();
    rows.push_back({token.id(), NameOf(token.role()), token.tenant(),
                    LocalTime(token.create_time()), token.note()});
  }
  json ? PrintJson(access) : PrintTable(rows);
  return absl::OkStatus();
}

absl::Status RevokeToken(const AccessFlags& flags) {
  return EditExisting(flags.file, [&](Access& access) {
    auto& tokens = *access.mutable_tokens();
    const auto it =
        std::ranges::find(tokens, flags.token.id(), &internal::v1::Token::id);
    // The error leaves the id out, in case the user pasted a secret token.
    if (it == tokens.end())
      return absl::NotFoundError(
          "no token has that id; see `farshore token list`");
    tokens.erase(it);
    return absl::OkStatus();
  });
}

absl::Status SetQuota(const AccessFlags& flags, bool json) {
  internal::v1::Quota quota;
  ABSL_RETURN_IF_ERROR(EditExisting(flags.file, [&](Access& access) {
    internal::v1::Quota& kept =
        (*access.mutable_quotas())[flags.token.tenant()];
    kept.set_sessions(flags.sessions.value_or(kept.sessions()));
    kept.set_device_memory(flags.device_memory.value_or(kept.device_memory()));
    kept.set_stored_bytes(flags.stored_bytes.value_or(kept.stored_bytes()));
    kept.set_queued_tasks(flags.queued_tasks.value_or(kept.queued_tasks()));
    quota = kept;
    if (std::ranges::count(access.tokens(), flags.token.tenant(),
                           &internal::v1::Token::tenant) == 0) {
      std::cerr << "no token has the tenant " << Quoted(flags.token.tenant())
                << " yet\n";
    }
    return absl::OkStatus();
  }));
  if (json) {
    PrintJson(quota);
    return absl::OkStatus();
  }
  const auto count = [](uint64_t most) {
    return most > 0 ? absl::StrCat(most) : "any";
  };
  const auto size = [](uint64_t most) {
    return most > 0 ? FormatBytes(most) : "any";
  };
  PrintTable(
      {{"TENANT", "SESSIONS", "DEVICE MEMORY", "STORED BYTES", "QUEUED TASKS"},
       {flags.token.tenant(), count(quota.sessions()),
        size(quota.device_memory()), size(quota.stored_bytes()),
        count(quota.queued_tasks())}});
  return absl::OkStatus();
}

}  // namespace farshore::cli
