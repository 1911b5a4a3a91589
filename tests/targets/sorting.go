// Spends its time in the standard library, on another goroutine than the first.
package main

import "sort"

func main() {
	done := make(chan int)
	go func() {
		values := make([]int, 500000)
		for i := range values {
			values[i] = i * 7919 % 100003
		}
		sort.Ints(values) /* SORT */
		done <- values[7]
	}()
	println(<-done)
}
