// `graph ROUNDS` keeps a linked list, and makes garbage beside it.
package main

import (
	"fmt"
	"os"
	"strconv"
)

type node struct {
	next  *node
	value int
}

var scratch []int

//go:noinline
func score(seed int) int {
	scratch = make([]int, 32)
	for i := 0; i < 400; i++ {
		seed = seed*31 + seed>>7
	}
	scratch[0] = seed
	return seed
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	var head *node
	for i := 0; i < 1500000; i++ {
		head = &node{head, i}
	}
	for i := 0; i < rounds*1000; i++ {
		head.value += score(i)
	}
	fmt.Println(head.value)
}
