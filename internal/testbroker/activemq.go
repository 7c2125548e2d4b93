package testbroker

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	activeMQSTOMPPort = iota
	// activeMQSmallFramePort is STOMP too. ActiveMQ limits size by connector, not by queue.
	activeMQSmallFramePort
	activeMQOpenWirePort
)

var activeMQ = &product{name: "ActiveMQ", command: activeMQCommand, ready: "Connector last started"}

const activeMQConfig = `<beans xmlns="http://www.springframework.org/schema/beans"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
      http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" dataDirectory="data" useJmx="false" schedulerSupport="true">
    <destinationPolicy><policyMap><policyEntries>%s</policyEntries></policyMap></destinationPolicy>
    <plugins><simpleAuthenticationPlugin><users>
      <authenticationUser username=%q password=%q groups="users"/>
    </users></simpleAuthenticationPlugin></plugins>
    <transportConnectors>
      <transportConnector name="stomp" uri="stomp://%s"/>
      <transportConnector name="small" uri="stomp://%s?wireFormat.maxFrameSize=%d"/>
      <transportConnector name="last" uri="tcp://%s"/>
    </transportConnectors>
  </broker>
</beans>`

const activeMQLogging = `log4j.rootLogger=INFO, out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
`

// activeMQCapacities bounds the queues named holds.N.*, for each power of two N.
// ActiveMQ bounds memory, in which a 1 KiB message counts about twice that, and
// only the VM cursor keeps every persistent message there.
func activeMQCapacities() string {
	var policies strings.Builder
	for capacity := 1; capacity <= 1<<16; capacity *= 2 {
		fmt.Fprintf(&policies, `<policyEntry queue="holds.%d.>" memoryLimit="%d">
			<pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`, capacity, capacity*2048)
	}
	return policies.String()
}

func activeMQCommand(dir string, ports portBlock) (*exec.Cmd, error) {
	home, java := "/usr/share/activemq", "java"
	if !exists(filepath.Join(home, "bin/activemq.jar")) {
		if !exists(installed("activemq/installed")) {
			return nil, ErrNotInstalled
		}
		home = installed("activemq" + home)
		if unpacked, _ := filepath.Glob(installed("activemq/usr/lib/jvm/java-*/bin/java")); len(unpacked) > 0 {
			java = unpacked[0]
		}
	}
	command := exec.Command(java, "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir="+dir,
		// Without a number of its own, the ID generator listens on every interface to get one.
		"-Dactivemq.idgenerator.localport="+strconv.Itoa(ports.base),
		"-Dactivemq.home="+home, "-Dactivemq.base="+dir, "-Dactivemq.conf="+dir, "-Dactivemq.classpath="+dir,
		"-jar", filepath.Join(home, "bin/activemq.jar"), "start", "xbean:file:activemq.xml")
	return command, writeFiles(dir, map[string]string{
		"log4j.properties": activeMQLogging,
		"activemq.xml": fmt.Sprintf(activeMQConfig, activeMQCapacities(), Username, Password,
			ports.address(activeMQSTOMPPort), ports.address(activeMQSmallFramePort), smallMessageLimit,
			ports.address(activeMQOpenWirePort)),
	})
}

// activeMQQueues declares nothing: ActiveMQ makes a queue when it is first used.
type activeMQQueues struct{}

func (activeMQQueues) prepare(q *Queue) {
	if q.options.Capacity > 0 {
		q.Name = fmt.Sprintf("holds.%d.%s", 1<<bits.Len(uint(q.options.Capacity-1)), q.Name)
	}
	if q.options.LimitSize {
		q.MaxMessageSize = smallMessageLimit
		q.URL.Host = q.broker.ports.address(activeMQSmallFramePort)
	}
}

func (activeMQQueues) declare(context.Context, *Queue) error { return nil }

func (activeMQQueues) remove(context.Context, *Queue) error {
	return fmt.Errorf("deleting a queue of ActiveMQ: %w", errors.ErrUnsupported)
}
