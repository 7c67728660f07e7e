#include "agent/cgroup_labeller.h"

#include <sys/stat.h>

#include <filesystem>

#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

class LabellerTest : public testing::Test {
 protected:
  // "unit|container|pod|namespace"
  std::string label(const std::string& path) {
    const std::optional<CgroupLabel> found = labeller.label(path);
    return found ? fmt::format("{}|{}|{}|{}", found->unit, found->container, found->pod, found->pod_namespace) : "none";
  }

  const std::string id = std::string(60, 'a') + "0123";
  const std::string other_id = std::string(60, 'b') + "4567";
  const std::string uid = "5c1e0f3a-9d2b-4c7e-8a61-0b7d3e2f9c44";
  const std::string escaped_uid = "5c1e0f3a_9d2b_4c7e_8a61_0b7d3e2f9c44";
  TempDir node;
  CgroupLabeller labeller{node.path()};
};

TEST_F(LabellerTest, NamesUnits) {
  EXPECT_EQ(label("/system.slice/nginx.service"), "nginx.service|||");
  EXPECT_EQ(label("/system.slice/db.service/workers/3"), "db.service|||");
  EXPECT_EQ(label("/system.slice/_cpu.service"), "cpu.service|||");
  EXPECT_EQ(label("/user.slice/user-1000.slice/user@1000.service/app.slice/db.service"),
            "user@1000.service/db.service|||");
  for (const char* path : {"", "/", "/system.slice", "/batch/podcast"}) EXPECT_EQ(label(path), "none") << path;
}

TEST_F(LabellerTest, NamesPodsUnderEachDriver) {
  node.write("var/log/containers/cart-7d9_shop_side-car-" + id + ".log", "");
  node.make_directory("var/log/pods/shop_cart-7d9_" + uid);
  const std::string slice = "kubepods-burstable-pod" + escaped_uid + ".slice";
  for (const std::string& before :
       {"/kubepods.slice/kubepods-burstable.slice/" + slice + "/cri-containerd-", "/kubepods.slice/" + slice + "/crio-",
        "/kubepods/burstable/pod" + uid + "/", "/system.slice/containerd.service/" + slice + ":cri-containerd:"}) {
    const auto path_of = [&](const std::string& name) {
      return fmt::format("{}{}{}", before, name, before.ends_with('-') ? ".scope" : "");
    };
    EXPECT_TRUE(label(path_of(id)).ends_with("|side-car|cart-7d9|shop")) << before;
    EXPECT_TRUE(label(path_of(id) + "/inner.service").ends_with("|side-car|cart-7d9|shop")) << before;
    EXPECT_TRUE(label(path_of(other_id)).ends_with("||cart-7d9|shop")) << before;
  }
  EXPECT_EQ(label("/kubepods.slice/" + slice + "/crio-conmon-" + id + ".scope"), "||cart-7d9|shop");
}

TEST_F(LabellerTest, NamesContainersOfDockerAndPodman) {
  node.write("etc/docker/daemon.json", R"({"data-root": "/data/docker"})");
  node.write("data/docker/containers/" + id + "/config.v2.json", R"({"Config": {"Name": "no"}, "Name": "/web"})");
  node.write("var/lib/containers/storage/overlay-containers/volatile-containers.json",
             R"([7, {"id": "x", "names": ["no"]}, {"id": ")" + other_id + R"(", "names": ["db"]}])");
  EXPECT_EQ(label("/system.slice/docker-" + id + ".scope"), "|web||");
  EXPECT_EQ(label("/docker/" + id + "/system.slice/cron.service"), "|web||");
  EXPECT_EQ(label("/system.slice/db.service/libpod-payload-" + other_id), "db.service|db||");
  EXPECT_EQ(label("/lxc.payload.mail/system.slice/cron.service"), "|mail||");
}

TEST_F(LabellerTest, LooksAgainAfterAMissAndRemembersWhatIsGone) {
  const std::string config = "var/lib/docker/containers/" + id + "/config.v2.json";
  for (const std::string& text : {std::string(R"({"Name": "/we)"), std::string(100000, '['), std::string("[]")}) {
    node.write(config, text);
    EXPECT_EQ(label("/docker/" + id), "|aaaaaaaaaaaa||");
  }
  std::filesystem::remove(node.path() + "/" + config);
  ASSERT_EQ(::mkfifo((node.path() + "/" + config).c_str(), 0600), 0);
  EXPECT_EQ(label("/docker/" + id), "|aaaaaaaaaaaa||");
  std::filesystem::remove(node.path() + "/" + config);
  node.write(config, R"({"Name": "/web"})");
  EXPECT_EQ(label("/docker/" + id), "|web||");
  std::filesystem::remove_all(node.path() + "/var");
  EXPECT_EQ(label("/docker/" + id), "|web||");
}

}  // namespace
}  // namespace prof
