package router

import "slices"

// A broker may put a message off in a way that could be an outage or the message's
// own fault, as a webhook does with a 500. The message is implicated only if it
// fails again after another, sent since it first failed, has been accepted. No
// outage looks like that, neither as it begins nor as it ends.

// suspect reports whether a job that was put off in that way is the cause.
func (d *dispatcher) suspect(j *job) (isCause bool) {
	if j.suspicions++; j.suspicions == 1 {
		j.suspectedAt = d.now
	}
	// With no unit it must step aside, or no other would be tried. That lets one pass
	// it if it was an outage after all, so each further one waits four times as long.
	d.aside = slices.DeleteFunc(d.aside, func(l *lane) bool { return l.retired || l.head == nil || l.head.implicated })
	if j.lane.unit == "" && !j.implicated && j.suspicions >= max(d.to.Tries, 2)<<min(2*len(d.aside), 10) {
		d.isolate(j)
		d.aside = append(d.aside, j.lane)
	}
	return j.implicated
}

// retrySuspects lets those that stepped aside go at once, now that something has been accepted.
func (d *dispatcher) retrySuspects() {
	for _, l := range d.aside {
		d.wakeEarly(l)
	}
	d.aside = nil
}
