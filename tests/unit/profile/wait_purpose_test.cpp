#include "profile/wait_purpose.h"

#include <gtest/gtest.h>

#include "profile/thread_states.h"
#include "unit/support/profile_builder.h"

namespace prof {
namespace {

const std::string kInFutex = "schedule@k futex_wait@k do_futex@k ";
const std::string kInCondition = kInFutex + "0x85f16@libc.so.6 pthread_cond_wait@libc.so.6 ";
const std::string kInSemaphore = kInFutex + "__new_sem_wait_slow64.constprop.0@libc.so.6 ";
const std::string kInMutex = kInFutex + "0x8612b@libc.so.6 pthread_mutex_lock@libc.so.6 ";
const std::string kInEpoll = "schedule@k ep_poll@k do_epoll_wait@k epoll_wait@libc.so.6 ";
const std::string kInPoll = "schedule@k do_sys_poll@k poll@libc.so.6 ";
const std::string kInRecv = "schedule@k sk_wait_data@k tcp_recvmsg@k recv@libc.so.6 ";
const std::string kInLatch = kInEpoll + "WaitEventSetWait WaitLatch ";
const std::string kInPark =
    kInCondition + "0x10@libjvm.so jdk.internal.misc.Unsafe.park " + "java.util.concurrent.locks.LockSupport.park ";

// "STATE PURPOSE". A frame of the binary "NAME.py" is a Python function in that file.
std::string judge_wait(const std::string& stack, std::string_view comm = "app") {
  ProfileBuilder builder;
  Profile& profile = builder.add(stack, 1).profile;
  for (Profile::Function& function : profile.functions) {
    const std::string& file = profile.images[function.image].image.path;
    if (file.ends_with(".py")) function.source = std::make_shared<SourceName>(SourceName{function.symbol, file});
  }
  WaitJudge judge(profile);
  const ThreadState state =
      judge.state_of(0, cause_of_wait(profile, 0).value_or(ThreadState::Unknown), role_of_thread(comm));
  return fmt::format("{} {}", state_name(state), judge.purpose_of(0).name);
}

TEST(WaitPurpose, ALockIsALockHoweverItIsWaitedFor) {
  EXPECT_EQ(judge_wait(kInLatch + "ProcSleep 0x45d8a0 LockAcquireExtended XactLockTableWait heap_update"),
            "lock XactLockTableWait");
  EXPECT_EQ(judge_wait(kInLatch + "ProcSleep"), "lock ProcSleep");
  EXPECT_EQ(judge_wait(kInSemaphore + "PGSemaphoreLock LWLockAcquire heap_update"), "lock heap_update");
  EXPECT_EQ(judge_wait(kInPark + "java.util.concurrent.locks.ReentrantLock.lock shop.Worker.run"),
            "lock shop.Worker.run");
  EXPECT_EQ(judge_wait(kInCondition + "_ZN13ObjectMonitor5enterEP10JavaThread shop.Worker.run"),
            "lock shop.Worker.run");
  EXPECT_EQ(judge_wait(kInFutex + "runtime.futex.abi0 runtime.futexsleep runtime.lock2 runtime.stopm"),
            "lock runtime.stopm");
  EXPECT_EQ(judge_wait(kInRecv + "read_lock_file main"), "network read_lock_file");
}

TEST(WaitPurpose, AThreadWithNothingToDoIsIdle) {
  EXPECT_EQ(judge_wait(kInCondition + "bioProcessBackgroundJobs start_thread@libc.so.6"),
            "idle bioProcessBackgroundJobs");
  EXPECT_EQ(judge_wait(kInCondition + "uv_cond_wait worker"), "idle worker");
  EXPECT_EQ(
      judge_wait(kInCondition + "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE _ZN10ThreadPool3runEv"),
      "idle ThreadPool::run");
  EXPECT_EQ(judge_wait(kInCondition +
                       "_ZNSt6thread11_State_implINS_8_InvokerISt5tupleIJZN10ThreadPoolC4EmEUlvE_EEEEE6_M_runEv"),
            "idle ThreadPool::ThreadPool::{lambda}");
  EXPECT_EQ(judge_wait(kInPark + "java.util.concurrent.LinkedBlockingQueue.take " +
                       "java.util.concurrent.ThreadPoolExecutor.getTask"),
            "idle java.util.concurrent.ThreadPoolExecutor.getTask");
  EXPECT_EQ(judge_wait(kInSemaphore + "_worker@concurrent/futures/thread.py"), "idle _worker");
  EXPECT_EQ(judge_wait(kInSemaphore + "Condition.wait@threading.py Queue.get@queue.py consumer@app.py"),
            "idle consumer");
  EXPECT_EQ(judge_wait(kInFutex + "runtime.futexsleep runtime.notesleep runtime.stopm"), "idle runtime.stopm");
  EXPECT_EQ(judge_wait(kInEpoll + "0x64da0 aeMain main"), "idle aeMain");
  EXPECT_EQ(judge_wait(kInEpoll + "0x50 ngx_process_events_and_timers 0x60"), "idle ngx_process_events_and_timers");
  EXPECT_EQ(judge_wait(kInEpoll + "WaitEventSetWait secure_read 0x34b370 pq_getbyte PostgresMain"), "idle pq_getbyte");
  EXPECT_EQ(judge_wait(kInLatch + "CheckpointerMain"), "idle CheckpointerMain");
  EXPECT_EQ(judge_wait(kInLatch + "0x10 StartAutoVacLauncher"), "idle StartAutoVacLauncher");
  EXPECT_EQ(judge_wait(kInRecv + "read_request handle_client"), "idle read_request");
  EXPECT_EQ(judge_wait("schedule@k inet_csk_accept@k accept@libc.so.6 main"), "idle main");
  EXPECT_EQ(judge_wait("__schedule@k schedule@k worker_thread@k kthread@k"), "idle ");
}

TEST(WaitPurpose, AStrippedThreadIsIdleOnlyByItsNameAndInItsOwnLoop) {
  const std::string loop = kInCondition + "0x10 0x20 start_thread@libc.so.6";
  EXPECT_EQ(judge_wait(loop, "jemalloc_bg_thd"), "idle 0x10");
  EXPECT_EQ(judge_wait(loop), "other 0x10");
  EXPECT_EQ(judge_wait(kInCondition + "0x10 0x20 0x30 start_thread@libc.so.6", "worker"), "other 0x10");
  EXPECT_EQ(judge_wait(kInMutex + "0x10 start_thread@libc.so.6", "worker"), "lock 0x10");
  EXPECT_EQ(judge_wait(kInMutex + "0x10 0x20 main"), "lock 0x10");
}

TEST(WaitPurpose, WhatMayBeHeldUpIsNeverIdle) {
  EXPECT_EQ(judge_wait(kInMutex + "worker"), "lock worker");
  EXPECT_EQ(judge_wait(kInSemaphore + "worker@app.py"), "lock worker");
  EXPECT_EQ(judge_wait(kInSemaphore + "get_task@app.py"), "lock get_task");
  EXPECT_EQ(judge_wait(kInRecv + "_ZN12WorkerThread3runEv"), "network WorkerThread::run");
  EXPECT_EQ(judge_wait(kInRecv + "worker"), "network worker");
  EXPECT_EQ(judge_wait(kInPoll + "worker"), "network worker");
  EXPECT_EQ(judge_wait(kInPoll + "main_loop@app.py"), "network main_loop");
  EXPECT_EQ(judge_wait(kInRecv + "get_job worker"), "network get_job");
  EXPECT_EQ(judge_wait(kInRecv + "shop.Saver.accept"), "network shop.Saver.accept");
  EXPECT_EQ(judge_wait(kInEpoll + "uv__io_poll uv_run wait_for_reply main"), "network uv__io_poll");
  EXPECT_EQ(judge_wait(kInEpoll + "0x10 aeMain main", "redis-benchmark"), "network aeMain");
  EXPECT_EQ(judge_wait(kInEpoll + "WaitEventSetWait secure_write internal_flush PostgresMain"),
            "network internal_flush");
  EXPECT_EQ(judge_wait(kInCondition + "wait_for_reply worker"), "other wait_for_reply");
  EXPECT_EQ(judge_wait(kInCondition + "get_idle_connection worker"), "other get_idle_connection");
  EXPECT_EQ(judge_wait(kInRecv + "read_request_body"), "network read_request_body");
  EXPECT_EQ(judge_wait(kInCondition + "queue_push worker"), "other queue_push");
  EXPECT_EQ(judge_wait(kInCondition + "0x10 worker"), "other worker");
  EXPECT_EQ(judge_wait(kInCondition + "_ZN14ConnectionPool3getEv worker"), "other ConnectionPool::get");
  EXPECT_EQ(judge_wait(kInPark + "java.util.concurrent.FutureTask.get shop.Worker.run"), "other shop.Worker.run");
  EXPECT_EQ(judge_wait("schedule@k io_schedule@k read@libc.so.6 read_request"), "disk read_request");
}

TEST(WaitPurpose, JoinsAndSleepsAreNotLocks) {
  EXPECT_EQ(judge_wait(kInFutex + "__pthread_clockjoin_ex@libc.so.6 main"), "other main");
  EXPECT_EQ(judge_wait(kInSemaphore + "Thread._wait_for_tstate_lock@threading.py Thread.join@threading.py stop@app.py"),
            "other stop");
  EXPECT_EQ(judge_wait(kInCondition + "0x10@libjvm.so java.lang.Thread.sleep shop.Worker.run"),
            "sleep shop.Worker.run");
}

}  // namespace
}  // namespace prof
