package http

// SetMemory replaces the hundreds of megabytes that posts may take. Call it before the first.
func (l *Listener) SetMemory(size int64) { l.memory.size = size }
