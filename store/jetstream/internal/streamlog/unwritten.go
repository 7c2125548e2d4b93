package streamlog

import "slices"

const (
	// maxUnwritten and maxUnswept hold up only those who decide faster than the stream takes it.
	maxUnwritten, maxUnswept = 32 << 20, 1 << 16
	// maxStepBytes keeps a step's record well within the room that the ballast leaves.
	maxStepBytes = 64 << 10
)

// unwritten is what has been decided and not yet committed. It is cut into steps, so
// that a full JetStream can take the older decisions without the newer ones.
type unwritten struct {
	// steps belong to the writer. open takes the decisions after them.
	steps []*step
	open  step
	bytes int
}

// step is whole decisions, of which only the first parks.
type step struct {
	operations operations
	// parcels has a zero for each that has been placed.
	parcels []newParcel
	bytes   int

	// The rest is how the log stood at its end.
	summary summary
	wish    uint64
	dead    deadCount
}

type newParcel struct {
	*parcel
	origins []origin
}

// placing is a parcel that has yet to be written.
type placing struct {
	newParcel
	step  *step
	index int
}

// settle adds to the parcel's step where its entries are.
func (p placing) settle(where operations) {
	p.step.operations, p.step.parcels[p.index] = append(p.step.operations, where...), newParcel{}
}

func unplaced(steps []*step) (parcels []placing) {
	for _, s := range steps {
		for index, p := range s.parcels {
			if p.parcel != nil {
				parcels = append(parcels, placing{p, s, index})
			}
		}
	}
	return parcels
}

// The rest is called with mu held.

// awaitWriter waits while too much is unwritten.
func (l *Log) awaitWriter() error {
	if err := l.fault(); err != nil {
		return err
	}
	return l.await(l.alive, func() bool {
		return l.unwritten.bytes < maxUnwritten && len(l.state.deadBlocks)+len(l.state.deadParcels) < maxUnswept
	})
}

// decide changes the state, and has that written. The parcels are those that o introduces.
func (l *Log) decide(o operations, parcels []packed) error {
	u, firstParcel, size := &l.unwritten, l.state.lastParcel+1, len(o)
	if had := len(u.open.operations); had > 0 && (len(parcels) > 0 || had+len(o) > maxStepBytes) {
		l.endStep()
	}
	if err := l.state.apply(o); err != nil {
		l.kill(l.stream.explain(err))
		return l.fault()
	}
	for i, p := range parcels {
		if live := l.state.parcels[firstParcel+uint64(i)]; live != nil {
			live.content, u.open.parcels = p.content, append(u.open.parcels, newParcel{live, p.origins})
			size += len(p.content)
		}
	}
	u.open.operations = append(u.open.operations, o...)
	u.open.bytes, u.bytes = u.open.bytes+size, u.bytes+size
	l.writer.work.Raise()
	l.changed.Wake()
	return nil
}

// endStep brings the last step up to date, if nothing has been decided since.
func (l *Log) endStep() {
	u := &l.unwritten
	if len(u.steps) == 0 || len(u.open.operations) > 0 {
		u.steps, u.open = append(u.steps, new(u.open)), step{}
	}
	last := u.steps[len(u.steps)-1]
	last.summary, last.wish = l.state.summarize(l.head), l.asked
	last.dead = deadCount{l.swept.blocks + len(l.state.deadBlocks), l.swept.parcels + len(l.state.deadParcels), l.swept.returned + len(l.state.returned)}
}

// takeSteps returns at least one step, and all that has been decided is in them.
func (l *Log) takeSteps() []*step {
	l.endStep()
	return slices.Clone(l.unwritten.steps)
}

func (u *unwritten) drop(count int) {
	for _, s := range u.steps[:count] {
		u.bytes -= s.bytes
	}
	clear(u.steps[:count])
	u.steps = u.steps[count:]
}
