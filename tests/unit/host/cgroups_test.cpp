#include "host/cgroups.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "events/cgroup_pairing.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

class Cgroups : public testing::Test {
 protected:
  void mount(const std::string& root, const std::string& directory, const std::string& type_and_options) {
    mountinfo_ +=
        fmt::format("30 20 0:9 {} {} rw shared:4 - {}\n", root, dir_.make_directory(directory), type_and_options);
    dir_.write("proc/self/mountinfo", mountinfo_);
  }
  void mount_v2_with(const std::vector<std::string>& cgroups) {
    mount("/", "v2", "cgroup2 cgroup2 rw");
    for (const std::string& cgroup : cgroups) dir_.make_directory("v2/" + cgroup);
  }
  Roots roots() const { return {.proc = dir_.path() + "/proc"}; }
  CgroupTree tree() const { return must(CgroupTree::find(roots())); }
  std::string path_of(const std::string& name) const { return must(tree().resolve(name)).path; }

  // Events are words: "+b" is a member of a group, "=b" comes from the same typed event, "uncore" is one.
  Result<PairedEvents> pair(std::string_view events, const CgroupRequest& request, bool given = true) const {
    std::vector<EventSpec> specs;
    size_t position = 0;
    for (const std::string_view word : split_words(events)) {
      EventSpec& spec = specs.emplace_back();
      spec.name = word;
      spec.in_group = word.starts_with('+');
      spec.cpu_wide_only = word == "uncore";
      spec.typed_position = word.starts_with('=') ? position - 1 : position++;
    }
    return pair_with_cgroups(specs, given, request, roots());
  }
  static std::string rows(const PairedEvents& paired) {
    std::vector<std::string> rows;
    for (const EventSpec& spec : paired.specs) rows.push_back(spec.name + (spec.cgroup ? "@" + spec.cgroup->name : ""));
    return join(rows, " ");
  }

  TempDir dir_;
  std::string mountinfo_;
};

TEST(Mounts, UndoesEscapesAndLeavesOutWhatIsHidden) {
  const auto mounts = parse_mounts(
      "1 0 0:1 / /a rw - tmpfs tmpfs rw\n"
      "2 0 0:2 /r\\134 /with\\040space\\011 rw shared:1 master:2 - cgroup  rw,cpu,cpuacct\n"
      "torn - line\n"
      "3 1 0:3 / /a rw - tracefs none rw\n");
  ASSERT_EQ(mounts.size(), 2U);
  EXPECT_EQ(mounts[0].root, "/r\\");
  EXPECT_EQ(mounts[0].directory, "/with space\t");
  EXPECT_TRUE(mounts[0].has_option("cpu"));
  EXPECT_FALSE(mounts[0].has_option("cpua"));
  EXPECT_EQ(mounts[1].type, "tracefs");
}

TEST_F(Cgroups, UsesTheHierarchyThatHasPerfEvents) {
  mount("/", "cpu", "cgroup cgroup rw,cpu");
  EXPECT_TRUE(contains(error_text(CgroupTree::find(roots())), "mount -t cgroup2"));
  mount("/", "unified", "cgroup2 cgroup2 rw");
  EXPECT_EQ(must(tree().resolve("/")).directory, dir_.path() + "/unified");
  mount("/", "perf", "cgroup cgroup rw,perf_event");
  EXPECT_EQ(must(tree().resolve("/")).directory, dir_.path() + "/perf");
}

TEST_F(Cgroups, TakesEveryFormOfPath) {
  mount("/", "memory", "cgroup cgroup rw,memory");
  mount("/a", "part", "cgroup cgroup rw,cpu");
  mount_v2_with({"a/b"});
  for (const std::string& name : std::vector<std::string>{"a/b", "/a/b", "./a//b/", dir_.path() + "/v2/a/b",
                                                          dir_.path() + "/memory/a/b", dir_.path() + "/part/b"}) {
    const Cgroup cgroup = must(tree().resolve(name));
    EXPECT_EQ(cgroup.name, name);
    EXPECT_EQ(cgroup.path, "/a/b");
    EXPECT_EQ(cgroup.directory, dir_.path() + "/v2/a/b");
  }
  EXPECT_EQ(path_of("/"), "/");
  dir_.write("v2/cgroup.procs", "");
  EXPECT_FALSE(tree().resolve("cgroup.procs"));
  EXPECT_FALSE(tree().resolve("../memory"));
}

TEST_F(Cgroups, MountOfASubtree) {
  mount("/pod/box", "v2", "cgroup2 cgroup2 rw");
  dir_.make_directory("v2/job");
  for (const char* name : {"job", "/job", "/pod/box/job", "pod/box/job"}) EXPECT_EQ(path_of(name), "/pod/box/job");
  EXPECT_EQ(path_of("/"), "/pod/box");
  EXPECT_FALSE(tree().resolve("/pod/boxjob"));
  EXPECT_EQ(rows(must(pair("a", {.for_each = {"j.*"}}))), "a@pod/box/job");
}

TEST_F(Cgroups, HostMountSeenFromACgroupNamespace) {
  mount("/../..", "host", "cgroup2 cgroup2 rw");
  dir_.make_directory("host/other");
  EXPECT_EQ(path_of("other"), "/other");
  mount_v2_with({"mine"});
  EXPECT_EQ(path_of("mine"), "/mine");
  EXPECT_EQ(must(tree().resolve(dir_.path() + "/host/other")).directory, dir_.path() + "/host/other");
}

TEST_F(Cgroups, FindsSystemdUnits) {
  mount_v2_with({"system.slice/nginx.service", "system.slice/system-getty.slice/getty@tty1.service",
                 "system.slice/_cpu.service", "system.slice/dbus.service", "user.slice/user-7.slice/dbus.service"});
  EXPECT_EQ(path_of("nginx"), "/system.slice/nginx.service");
  EXPECT_EQ(path_of("nginx.service"), "/system.slice/nginx.service");
  EXPECT_EQ(path_of("getty@tty1"), "/system.slice/system-getty.slice/getty@tty1.service");
  EXPECT_EQ(path_of("user-7.slice"), "/user.slice/user-7.slice");
  EXPECT_EQ(path_of("cpu.service"), "/system.slice/_cpu.service");
  EXPECT_TRUE(
      contains(error_text(tree().resolve("dbus")),
               "ambiguous\ngive one of:\n  /system.slice/dbus.service\n  /user.slice/user-7.slice/dbus.service"));
  EXPECT_TRUE(contains(error_text(tree().resolve("ngnix")), "similar:\n  /system.slice/nginx.service"));
}

TEST_F(Cgroups, FindsContainersInEveryLayout) {
  mount_v2_with({});
  int number = 100;
  for (const char* layout :
       {"docker/{}", "system.slice/docker-{}.scope", "kubepods/burstable/pod1/{}", "default/{}",
        "kubepods.slice/kubepods-pod1.slice/cri-containerd-{}.scope",
        "system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:{}", "kubepods.slice/crio-{}.scope",
        "kubepods/pod1/crio-{}", "machine.slice/libpod-{}.scope", "libpod_parent/libpod-{}"}) {
    const std::string id = std::to_string(++number) + std::string(61, 'e');
    const std::string path = fmt::format(fmt::runtime(layout), id);
    dir_.make_directory(fmt::format("v2/{}/docker/{}", path, id));
    dir_.make_directory("v2/machine.slice/libpod-conmon-" + id + ".scope");
    dir_.make_directory("v2/kubepods/crio-conmon-" + id);
    for (const std::string& name : {id.substr(0, 3), id, "containerd://" + id}) EXPECT_EQ(path_of(name), "/" + path);
  }
  EXPECT_TRUE(contains(error_text(tree().resolve("10")), "ambiguous"));
  EXPECT_TRUE(contains(error_text(tree().resolve("999")), " more"));
  EXPECT_LT(split(error_text(tree().resolve("999")), '\n').size(), 16U);
}

TEST_F(Cgroups, SaysWhenAWordIsTakenAsAContainer) {
  mount_v2_with({"docker/db" + std::string(62, '0')});
  EXPECT_TRUE(contains(must(pair("a", {.paired = {"db"}})).notices.at(0).message, "container at /docker/db00"));
}

TEST_F(Cgroups, NoticesRemovalAndReplacement) {
  mount_v2_with({"a"});
  const Cgroup cgroup = must(tree().resolve("a"));
  EXPECT_TRUE(still_exists(cgroup));
  ASSERT_EQ(::rename(cgroup.directory.c_str(), (cgroup.directory + "-old").c_str()), 0);
  EXPECT_FALSE(still_exists(cgroup));
  dir_.make_directory("v2/a");
  EXPECT_FALSE(still_exists(cgroup));
}

TEST_F(Cgroups, PairsWithEvents) {
  mount_v2_with({"web/api", "webcache", "db"});
  const struct {
    const char* events;
    CgroupRequest request;
    const char* rows;
    const char* notice = nullptr;
  } cases[] = {
      {"a a a", {{"web", "", "db"}}, "a@web a a@db"},
      {"a b", {{"web"}}, "a@web b@web"},
      {"a b", {{"web", ""}}, "a@web b"},
      {"a b c =c", {{"web", "db"}}, "a@web b@db c =c", "leaves c unfiltered"},
      {"a =a b", {{"web", "db"}}, "a@web =a@web b@db"},
      {"a =a", {{"web", "", "db"}}, "a@web =a@web a =a a@db =a@db"},
      {"a +b", {{"web", "db"}}, "a@web +b@web a@db +b@db"},
      {"a +b c", {{"web", "web", "db"}}, "a@web +b@web c@db"},
      {"a b +c", {{"web", "db"}}, "a@web b@db +c@db"},
      {"a uncore", {{"web", ""}}, "a@web uncore"},
      {"a b", {{}, {"db", "web", "/db"}}, "a@db b@db a@web b@web"},
      {"a", {{}, {"web.*"}}, "a@web a@web/api a@webcache", "'web' includes its child 'web/api'"},
      {"a", {{}, {"api$|db$", "web$", "/webc.*"}}, "a@db a@web a@webcache"},
      {"a", {{}, {"/", "db"}}, "a@/ a@db", "'/' includes its child 'db'"},
  };
  for (const auto& each : cases) {
    const PairedEvents paired = must(pair(each.events, each.request));
    EXPECT_EQ(rows(paired), each.rows);
    ASSERT_EQ(paired.notices.size(), each.notice ? 1U : 0U) << each.rows;
    if (each.notice) {
      EXPECT_TRUE(contains(paired.notices[0].message, each.notice));
    }
  }
  EXPECT_EQ(rows(must(pair("a b c", {{"web", "", "db"}}, false))), "a@web b@web c@web a b c a@db b@db c@db");
}

TEST_F(Cgroups, RefusesImpossiblePairings) {
  EXPECT_EQ(rows(must(pair("a", {}))), "a");
  mount_v2_with({"web", "db"});
  const std::tuple<const char*, CgroupRequest, const char*> cases[] = {
      {"a b", {{"web", "db", "web"}}, "3 names for 2 events"}, {"a +b c", {{"web", "db", "db"}}, "one group"},
      {"a uncore", {{"web"}}, "cannot be confined"},           {"a", {{"web"}, {"db"}}, "cannot be used together"},
      {"a", {{}, {"w(eb"}}, "not a regular expression"},       {"a", {{}, {"x.*"}}, "these exist:\n  /\n  /db\n  /web"},
  };
  for (const auto& [events, request, error] : cases) EXPECT_TRUE(contains(error_text(pair(events, request)), error));
}

TEST(RealCgroups, TheIdOfTheRootIsItsInodeNumber) {
  const std::string mounts = must(read_file("/proc/self/mounts"));
  if (!contains(mounts, " cgroup2 ") && !contains(mounts, ",perf_event")) GTEST_SKIP() << "needs a cgroup hierarchy";
  const CgroupTree tree = must(CgroupTree::find({}));
  const Cgroup root = must(tree.resolve("/"));
  struct stat status {};
  ASSERT_EQ(::stat((root.directory + "/").c_str(), &status), 0);
  EXPECT_EQ(static_cast<u32>(root.id), static_cast<u32>(status.st_ino));
  EXPECT_EQ(tree.all().front(), root);
}

}  // namespace
}  // namespace prof
