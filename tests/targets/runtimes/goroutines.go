// One race for each way that a Go program can fail; the argument chooses. "sound" has none.
package main

import (
	"os"
	"sync"
	"time"
)

func together(work ...func()) {
	var group sync.WaitGroup
	for _, f := range work {
		group.Add(1)
		go func(f func()) {
			f()
			group.Done()
		}(f)
	}
	group.Wait()
}

type account struct {
	sync.Mutex
	balance int
}

//go:noinline
func (a *account) get() int {
	a.Lock()
	defer a.Unlock()
	return a.balance
}

//go:noinline
func (a *account) set(balance int) {
	a.Lock()
	defer a.Unlock()
	a.balance = balance
}

func lostUpdate() {
	a := &account{}
	deposit := func() { a.set(a.get() + 1) }
	together(deposit, deposit)
	if a.get() != 2 {
		panic("a deposit was lost")
	}
}

func sharedMap() {
	seen := map[int]bool{}
	together(func() { seen[1] = true }, func() { seen[2] = true })
}

func closeTwice() {
	done := make(chan bool)
	finish := func() {
		select {
		case <-done:
		default:
			close(done)
		}
	}
	together(finish, finish)
}

func lockCycle() {
	a, b := &account{}, &account{}
	transfer := func(from, to *account) {
		from.Lock()
		to.set(from.balance)
		from.Unlock()
	}
	together(func() { transfer(a, b) }, func() { transfer(b, a) })
}

// With a timer pending, Go's own check for deadlock never fires.
func tickingCycle() {
	go func() {
		for range time.Tick(time.Second) {
		}
	}()
	lockCycle()
}

func sound() {
	numbers, total := make(chan int), &account{}
	add := func() {
		for n := range numbers {
			total.Lock()
			total.balance += n
			total.Unlock()
		}
	}
	together(add, add, func() {
		for n := 1; n <= 4; n++ {
			numbers <- n
			time.Sleep(time.Millisecond)
		}
		close(numbers)
	})
	if total.get() != 10 {
		panic("a number was lost")
	}
}

func main() {
	map[string]func(){
		"lost-update":   lostUpdate,
		"shared-map":    sharedMap,
		"close-twice":   closeTwice,
		"lock-cycle":    lockCycle,
		"ticking-cycle": tickingCycle,
		"sound":         sound,
	}[os.Args[1]]()
}
