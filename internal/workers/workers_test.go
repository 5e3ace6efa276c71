package workers

import (
	"sync"
	"testing"
	"testing/synctest"
)

func TestJobsThatBlockHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(*testing.T) { // which fails on a deadlock
		d := New(4)
		for range 3 {
			var all sync.WaitGroup
			all.Add(100)
			for range 100 {
				d.Schedule(Func(func() { all.Done(); all.Wait() }))
			}
			all.Wait()
			synctest.Wait()
		}
		d.Close()
	})
}
