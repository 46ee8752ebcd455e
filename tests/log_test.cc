#include "db/export.h"
#include "tests/support/support.h"

namespace hone {
namespace {

proto::Selection OneRecord(const std::string& id, const std::string& task, double gain) {
  proto::Selection selection;
  selection.add_device_classes()->set_key("chip'); DROP TABLE records; --");
  proto::Record& record = *selection.add_records();
  record.set_id(id);
  record.mutable_task()->set_id(task);
  record.mutable_task()->set_identity("conv " + task);
  record.set_device_class(selection.device_classes(0).key());
  record.set_schedule("direct:rows=" + id);
  record.set_gain(gain);
  return selection;
}

using LogTest = WithFolder;

TEST_F(LogTest, KeepsRawTimesAndFailuresAcrossOpens) {
  const proto::Selection selection = OneRecord("1", "t", 1);
  proto::Batch batch;
  batch.set_id("b");
  batch.set_task("t");
  batch.set_device_class(selection.device_classes(0).key());
  proto::Measurement* timed = batch.add_trials();
  timed->set_outcome(proto::OK);
  timed->add_seconds(1.25e-4);
  timed->add_seconds(1.5e-4);
  batch.add_trials()->set_outcome(proto::CRASHED);
  batch.mutable_trials(1)->set_reason("signal 11");
  for (int repeat = 0; repeat < 2; ++repeat) {
    Log log = Must(Log::Open(In("x.db"), true));
    ASSERT_OK(log.Import(selection));
    ASSERT_OK(log.AddBatch(batch, {}));
  }
  const std::vector<proto::Batch> stored =
      Must(Must(Log::Open(In("x.db"), false)).BatchesFor("t", batch.device_class()));
  ASSERT_EQ(stored.size(), 1);
  ASSERT_EQ(stored[0].trials_size(), 2);
  for (const int index : {0, 1})
    EXPECT_EQ(stored[0].trials(index).DebugString(), batch.trials(index).DebugString());
  std::string mode;
  ASSERT_OK(Must(Database::Open(In("x.db"), Database::Mode::kExisting))
                .Run("PRAGMA journal_mode", {}, [&](Row row) { mode = row.Text(); }));
  EXPECT_EQ(mode, "wal");
}

TEST_F(LogTest, OtherFilesAreRefusedAndUntouched) {
  ASSERT_OK(Must(Database::Open(In("other.db"), Database::Mode::kCreate))
                .Script("CREATE TABLE notes (text)"));
  Must(Log::Open(In("newer.db"), true));
  ASSERT_OK(Must(Database::Open(In("newer.db"), Database::Mode::kExisting))
                .Script("PRAGMA user_version = 99"));
  Write("text.db", std::string(2000, 'x'));
  for (const auto& [name, cause] :
       std::map<std::string, std::string>{{"other.db", "not a hone tuning log"},
                                          {"newer.db", "upgrade hone"},
                                          {"text.db", "not a database"}}) {
    const std::string before = Must(ReadFile(In(name)));
    EXPECT_THAT(Refusal(Log::Open(In(name), true).status()), HasSubstr(cause));
    EXPECT_EQ(Must(ReadFile(In(name))), before);
  }
}

TEST_F(LogTest, ExportsMergeToTheSameBytesInAnyOrder) {
  const std::vector<proto::Selection> parts = {OneRecord("1", "t", 1.2), OneRecord("2", "t", 1.1),
                                               OneRecord("3", "u", 1)};
  for (const proto::Selection& part : parts) ASSERT_OK(MergeIntoExport(In("a.json"), part));
  for (const size_t index : {2, 1, 0, 1}) ASSERT_OK(MergeIntoExport(In("b.json"), parts[index]));
  EXPECT_EQ(Must(ReadFile(In("a.json"))), Must(ReadFile(In("b.json"))));
  Log log = Must(OpenRecords(In("a.json")));
  EXPECT_EQ(Must(log.RecordsFor("conv t")).at(0).schedule(), "direct:rows=1");
  EXPECT_EQ(Must(log.RecordsFor("conv u")).size(), 1);
}

TEST_F(LogTest, AnExportThatWindowsSavedReadsTheSame) {
  ASSERT_OK(MergeIntoExport(In("a.json"), OneRecord("1", "t", 1.2)));
  std::string saved = "\xEF\xBB\xBF";
  for (const char c : Must(ReadFile(In("a.json"))))
    saved += c == '\n' ? "\r\n\r\n" : std::string(1, c);
  EXPECT_EQ(Must(ReadExport(Write("b.json", saved))).records().at(0).gain(), 1.2);
}

TEST_F(LogTest, AnExportThatCannotBeReadWholeIsNeverRewritten) {
  for (const auto& [text, cause] :
       std::map<std::string, std::string>{{R"({"input": ["llvm", "conv2d"]})", "line 1"},
                                          {"\n{\"format\":1,\"rec", "line 2"},
                                          {R"({"format":2,"novel":1})", "upgrade hone"},
                                          {R"({"format":1,"plan":{"id":"p","device_class":"x"}})",
                                           "nothing defines device class 'x'"}}) {
    EXPECT_THAT(Refusal(MergeIntoExport(Write("x.json", text), OneRecord("1", "t", 1))),
                HasSubstr(cause));
    EXPECT_EQ(Must(ReadFile(In("x.json"))), text);
  }
}

using FileTest = WithFolder;

TEST_F(FileTest, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const Path path = Write("out/file", "old");
  EXPECT_FALSE(ReplaceFile(path, [](int fd) {
                 return WriteAll(fd, "half").ok() ? Failure("no room") : OkStatus();
               }).ok());
  EXPECT_EQ(Must(ReadFile(path)), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(In("out")), {}), 1);
}

}  // namespace
}  // namespace hone
