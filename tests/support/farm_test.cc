#include "tests/support/farm_test.h"

#include "net/access_file.h"

namespace hone {

void FarmTest::StartServer(const std::string& flags, const std::string& prefix) {
  processes_.erase("server");
  Start("server",
        fmt::format("{} hone serve --state state --listen {} {}", prefix, address_, flags));
  Await("grep -q Listening server.log");
  if (address_.ends_with(":0")) address_ = Must(ReadAccessFile(In("state/admin.access"))).address();
  Ok(fmt::format("test -e board.access || {} {}", prefix,
                 Admin("invite board --role worker --output board.access")));
}

void FarmTest::StartWorker(const std::string& name, const std::string& flags,
                           const std::string& prefix) {
  Start(name, fmt::format("{} hone-worker --server board.access {}", prefix, flags));
  Await(fmt::format("grep -q 'attached to' {}.log", name));
}

void FarmTest::ExpectFinishes(const std::string& job, int trials) {
  const auto progress = Json<proto::Progress>(Admin("watch " + job));
  EXPECT_EQ(progress.state(), proto::Progress::FINISHED);
  EXPECT_EQ(progress.trials(), trials);
  EXPECT_EQ(Ok("sqlite3 state/hone.db \"SELECT count(DISTINCT b.task || t.schedule), count(*), "
               "total(t.outcome = 'OK') "
               "FROM trials t JOIN batches b ON b.id = t.batch WHERE b.job = '" +
               job + "'\""),
            fmt::format("{0}|{0}|{0}.0\n", trials));
}

}  // namespace hone
