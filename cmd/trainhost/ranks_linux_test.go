package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// pair runs trainhost as two ranks.
type pair struct {
	launcher tooltest.Launcher
	// inner goes before each rank. It is shell text, which may use $rank.
	inner string
	// flags are added to each command.
	flags []string
}

// launch is a job that has been started.
type launch struct {
	*exec.Cmd
	output strings.Builder
	pids   string
}

func (p pair) start(t *testing.T, args ...string) *launch {
	t.Helper()
	l := &launch{pids: t.TempDir()}
	script := `rank=$OMPI_COMM_WORLD_RANK$PMI_RANK; echo $$ >"$0/$rank"; exec ` + p.inner + ` "$@"`
	program, err := exec.LookPath("trainhost")
	tooltest.Check(t, err)
	args = slices.Concat(args, p.flags, []string{"--strategy", "multi_worker", "--replicas", "1"})
	l.Cmd = p.launcher.Command(t, 2, append([]string{"sh", "-c", script, l.pids, program}, args...)...)
	l.Stdout, l.Stderr = &l.output, &l.output
	tooltest.Check(t, l.Start())
	t.Cleanup(func() {
		if l.ProcessState == nil { // the test has failed, and its context has stopped the job
			t.Log(l.Wait(), &l.output)
		}
	})
	return l
}

func (l *launch) signal(t *testing.T, rank int, signal syscall.Signal) error {
	text, err := os.ReadFile(filepath.Join(l.pids, strconv.Itoa(rank)))
	tooltest.Check(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	tooltest.Check(t, err)
	return syscall.Kill(pid, signal)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// expectResumeAfter disturbs an endless job once it has a checkpoint, requires it to end with the message, and resumes it.
func (p pair) expectResumeAfter(t *testing.T, disturb func(*launch) error, message string, repair func()) {
	dir, unbroken, args := t.TempDir(), t.TempDir(), resumable(t)
	l := p.start(t, append(args, dir, "--rank-timeout", "8s")...)
	eventually(t, "a checkpoint", func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "checkpoints", "*.ckpt"))
		return len(found) > 0
	})
	disturbed := time.Now()
	tooltest.Check(t, disturb(l))
	err := l.Wait()
	t.Logf("the job ended after %v:\n%s", time.Since(disturbed), &l.output)
	if err == nil || !strings.Contains(l.output.String(), message) || time.Since(disturbed) > 30*time.Second {
		t.Fatalf("got %v, want a prompt failure with %q", err, message)
	}
	repair()
	metrics, _ := os.ReadFile(filepath.Join(dir, "metrics.jsonl"))
	steps := strconv.Itoa(strings.Count(string(metrics), "\n") + 20)
	for _, args := range [][]string{append(args, unbroken), {"run", "--threads", "1", "--resume", "--out", dir}} {
		if l = p.start(t, append(args, "--steps", steps)...); l.Wait() != nil {
			t.Fatal(&l.output)
		}
	}
	if output := l.output.String(); strings.Count(output, "resuming ") != 1 || strings.Count(output, "run directory") != 1 {
		t.Errorf("rank 0 alone should tell of the resume and the result:\n%s", output)
	}
	expectSameFiles(t, dir, unbroken)
}

func TestSignalToOneRank(t *testing.T) {
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		t.Parallel()
		// Rank 1 cannot finish its step while rank 0 is stopped, so the second SIGTERM finds it still running.
		terminate := func(l *launch) error {
			tooltest.Check(t, l.signal(t, 0, syscall.SIGSTOP))
			for range 2 {
				tooltest.Check(t, l.signal(t, 1, syscall.SIGTERM))
				time.Sleep(2 * repeatedSignal)
			}
			return l.signal(t, 0, syscall.SIGCONT)
		}
		pair{launcher: launcher}.expectResumeAfter(t, terminate, "trainhost: interrupted after step", func() {})
	})
}

// Every launcher passes SIGUSR1 on and then waits, which Open MPI does not do for SIGTERM.
func TestNoticeToTheLauncherSavesACheckpoint(t *testing.T) {
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		t.Parallel()
		dir := t.TempDir()
		// Each rank tells its own status, since Hydra sometimes exits with 0 after it has passed on a signal, whatever the program.
		const tellStatus = `sh -c 'trap : USR1; "$@"; echo "a rank ended with $?"' sh`
		l := pair{launcher: launcher, inner: tellStatus}.start(t, rarelySaved(t, dir)...)
		awaitSteps(t, dir)
		tooltest.Check(t, l.Process.Signal(syscall.SIGUSR1))
		_ = l.Wait()
		if saved := checkpointsIn(dir); strings.Count(l.output.String(), "a rank ended with 130") != 2 || len(saved) != 1 {
			t.Errorf("got the checkpoints %q:\n%s", saved, &l.output)
		}
	})
}

func TestARankMayOutliveAnother(t *testing.T) {
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		t.Parallel()
		const linger = `sh -c '"$@" && sleep 0.$((5 * $0)) && echo "a rank has ended"' $rank`
		l := pair{launcher: launcher, inner: linger}.start(t, append(resumable(t), t.TempDir(), "--steps", "1")...)
		if err := l.Wait(); err != nil || strings.Count(l.output.String(), "a rank has ended") != 2 {
			t.Errorf("got %v:\n%s", err, &l.output)
		}
	})
}

// SIGCONT is the first sign that Open MPI is ending a job, but the job may as well have been suspended.
func TestContinueUnderOpenMPISavesAndGoesOn(t *testing.T) {
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		if !launcher.IsOpenMPI {
			t.Skip("it passes SIGTERM on and waits")
		}
		t.Parallel()
		dir := t.TempDir()
		l := pair{launcher: launcher}.start(t, rarelySaved(t, dir)...)
		awaitSteps(t, dir)
		tooltest.Check(t, l.signal(t, 1, syscall.SIGCONT))
		eventually(t, "a checkpoint", func() bool { return len(checkpointsIn(dir)) == 1 })
		awaitSteps(t, dir)
		tooltest.Check(t, l.signal(t, 1, syscall.SIGTERM))
		if _ = l.Wait(); len(checkpointsIn(dir)) != 2 {
			t.Errorf("got the checkpoints %q:\n%s", checkpointsIn(dir), &l.output)
		}
	})
}

// Hydra's -pmi-port sets no variable with the number of ranks.
func TestLauncherWithoutASizeIsNoticed(t *testing.T) {
	tooltest.EachDebianMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		if launcher.IsOpenMPI {
			t.Skip("it always sets one")
		}
		launcher.Args = append([]string{"-pmi-port"}, launcher.Args...)
		args := slices.Concat([]string{"trainhost"}, resumable(t), []string{t.TempDir(), "--steps", "1"})
		output, err := launcher.Command(t, 2, args...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "2 ranks were launched") {
			t.Errorf("got %v:\n%s", err, output)
		}
	})
}

func ip(t *testing.T, format string, args ...any) string {
	t.Helper()
	output, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput()
	if err != nil {
		t.Fatalf("ip %s: %v\n%s", fmt.Sprintf(format, args...), err, output)
	}
	return string(output)
}

// twoNamespaces makes prefix0 and prefix1, joined only by a veth pair whose ends are called wire.
func twoNamespaces(t *testing.T) (prefix string) {
	prefix = fmt.Sprintf("trainhost-%d-%d-", os.Getpid(), time.Now().UnixNano())
	for rank := range 2 {
		name := fmt.Sprint(prefix, rank)
		if output, err := exec.Command("ip", "netns", "add", name).CombinedOutput(); err != nil {
			tooltest.Missing(t, fmt.Sprintf("cannot make a network namespace, which takes root: %s", output))
		}
		t.Cleanup(func() {
			for text := range strings.FieldsSeq(ip(t, "netns pids %s", name)) {
				if pid, err := strconv.Atoi(text); err == nil {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
			ip(t, "netns delete %s", name)
		})
	}
	ip(t, "link add wire netns %s0 type veth peer name wire netns %[1]s1", prefix)
	for rank := range 2 {
		ip(t, "-n %s%d address add 192.0.2.%d/30 dev wire", prefix, rank, rank+1)
		ip(t, "-n %s%d link set lo up", prefix, rank)
	}
	connect(t, prefix)
	return prefix
}

// connect brings the link up. The kernel takes a moment to report that, and UCX refuses a device until then.
func connect(t *testing.T, prefix string) {
	for rank := range 2 {
		ip(t, "-n %s%d link set wire up", prefix, rank)
	}
	for rank := range 2 {
		eventually(t, "the link", func() bool { return strings.Contains(ip(t, "-n %s%d link show wire", prefix, rank), "state UP") })
	}
}

// overTCP puts each rank in its own namespace, with no shared memory.
func overTCP(t *testing.T, launcher tooltest.Launcher, prefix string) pair {
	if !launcher.IsOpenMPI { // whose ranks reach the launcher through a descriptor that they inherit
		launcher.Env = []string{"UCX_TLS=tcp,self", "UCX_NET_DEVICES=wire", "MPIR_CVAR_NOLOCAL=1"}
		return pair{launcher: launcher, inner: "ip netns exec " + prefix + "$rank"}
	}
	// Open MPI needs its own daemon in the second namespace, and takes this script for ssh.
	agent := filepath.Join(t.TempDir(), "agent")
	tooltest.Check(t, os.WriteFile(agent, []byte("#!/bin/sh\nshift\nexec ip netns exec "+prefix+`1 sh -c "$*"`), 0o777))
	launcher.Args = append(slices.Clone(launcher.Args), "--host", "192.0.2.1,192.0.2.2")
	launcher.Env = []string{
		"OMPI_MCA_plm=rsh", "OMPI_MCA_plm_rsh_agent=" + agent, "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp",
		"OMPI_MCA_btl_tcp_if_include=wire", "OMPI_MCA_oob_tcp_if_include=wire", "OMPI_MCA_rtc=^hwloc",
	}
	if launcher.Name == "openmpi5" {
		launcher.Env = []string{
			"PRTE_MCA_plm=ssh", "PRTE_MCA_plm_ssh_agent=" + agent, "PRTE_MCA_prte_if_include=wire",
			"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=wire",
		}
	}
	launcher.Outer = []string{"ip", "netns", "exec", prefix + "0"}
	return pair{launcher: launcher}
}

func TestRanksOverTCP(t *testing.T) {
	if !tooltest.Thorough() {
		t.Skip("it waits for timeouts; set TRAINHOST_TEST_THOROUGH=true")
	}
	tooltest.Need(t, "ip")
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		if launcher.Name == "mvapich" {
			t.Skip("its launcher and its TCP are those of MPICH")
		}
		t.Parallel()
		t.Run("killed", func(t *testing.T) {
			t.Parallel()
			message := map[string]string{"openmpi": "rank 1", "openmpi5": "prterun", "mpich": "BAD TERMINATION"}[launcher.Name]
			kill := func(l *launch) error { return l.signal(t, 1, syscall.SIGKILL) }
			overTCP(t, launcher, twoNamespaces(t)).expectResumeAfter(t, kill, message, func() {})
		})
		t.Run("cut", func(t *testing.T) {
			t.Parallel()
			prefix := twoNamespaces(t)
			cut := func(l *launch) error {
				ip(t, "-n %s1 link set wire down", prefix)
				eventually(t, "both ranks to end", func() bool { return l.signal(t, 0, 0) != nil && l.signal(t, 1, 0) != nil })
				if launcher.IsOpenMPI { // whose mpirun waits for its own daemon across the link
					connect(t, prefix)
				}
				return nil
			}
			overTCP(t, launcher, prefix).expectResumeAfter(t, cut, "rank 1 has stalled, died or lost its link", func() { connect(t, prefix) })
		})
	})
}
