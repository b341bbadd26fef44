// Package list is a doubly linked list whose nodes live inside its elements, so
// that joining and leaving it allocate nothing.
package list

import "iter"

// A List is empty when zero.
type List[T any] struct {
	front, back *Node[T]
	size        int
}

// A Node is an element's place in at most one List.
type Node[T any] struct {
	Value      T
	list       *List[T]
	prev, next *Node[T]
}

// Len returns the number of elements.
func (l *List[T]) Len() int { return l.size }

// Front returns the first element, which must exist.
func (l *List[T]) Front() T { return l.front.Value }

// Back returns the last element, which must exist.
func (l *List[T]) Back() T { return l.back.Value }

// PushBack adds a node that is in no List.
func (l *List[T]) PushBack(n *Node[T]) {
	n.list, n.prev = l, l.back
	if l.back == nil {
		l.front = n
	} else {
		l.back.next = n
	}
	l.back = n
	l.size++
}

// All yields the elements in order. The one yielded may be removed.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for n := l.front; n != nil; {
			next := n.next
			if !yield(n.Value) {
				return
			}
			n = next
		}
	}
}

// Listed reports whether the node is in a List.
func (n *Node[T]) Listed() bool { return n.list != nil }

// Remove takes the node out of its List, and reports whether it was in one.
func (n *Node[T]) Remove() bool {
	l := n.list
	if l == nil {
		return false
	}
	if n.prev == nil {
		l.front = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.back = n.prev
	} else {
		n.next.prev = n.prev
	}
	l.size--
	n.list, n.prev, n.next = nil, nil, nil
	return true
}
