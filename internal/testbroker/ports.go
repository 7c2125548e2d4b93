package testbroker

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below 32768, where no system takes those of outgoing
// connections, so one stays free while its broker restarts.
const (
	firstPort  = 20000
	blockSize  = 4
	blockCount = 3000
)

// portBlock is a few consecutive loopback ports. A listener on the last one
// tells every other process that the block is taken.
type portBlock struct {
	base int
	lock net.Listener
}

func reservePorts() (portBlock, error) {
	for _, index := range rand.Perm(blockCount) {
		block := portBlock{base: firstPort + index*blockSize}
		var err error
		if block.lock, err = net.Listen("tcp", block.address(blockSize-1)); err != nil {
			continue
		}
		if block.isFree() {
			return block, nil
		}
		block.release()
	}
	return portBlock{}, errors.New("no free ports on loopback")
}

func (b portBlock) isFree() bool {
	for offset := range blockSize - 1 {
		listener, err := net.Listen("tcp", b.address(offset))
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}

func (b portBlock) address(offset int) string { return "127.0.0.1:" + strconv.Itoa(b.base+offset) }

func (b portBlock) release() { b.lock.Close() }
