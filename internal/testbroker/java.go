package testbroker

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// JavaClient is a command that compiles and runs one source file on ActiveMQ's
// jars. Its arguments are the OpenWire URL of b, which is an ActiveMQ, and the login.
func (b *Broker) JavaClient(t testing.TB, source string) *exec.Cmd {
	t.Helper()
	compiler, err := exec.LookPath("javac")
	if err != nil {
		requireStarted(t, fmt.Errorf("a Java compiler (Debian's default-jdk-headless): %w", ErrNotInstalled))
	}
	home := "/usr/share/activemq"
	if !exists(filepath.Join(home, "bin/activemq.jar")) {
		home = installed("activemq" + home)
	}
	// The launcher beside the compiler can run a source file.
	return exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(compiler), "java"),
		"-Xmx256m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1",
		// With a number of its own, the ID generator does not listen to get one.
		"-Dactivemq.idgenerator.localport="+strconv.Itoa(b.ports.base+1),
		"-cp", filepath.Join(home, "lib", "*"), source,
		"tcp://"+b.ports.address(activeMQOpenWirePort), Username, Password)
}
