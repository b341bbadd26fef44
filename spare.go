package levee

import "sync"

// spares keeps records for reuse. A Redis hit needs several for a few
// microseconds, and would spend a fifth of its time on allocating them.
type spares[T any] struct{ pool sync.Pool }

// get returns a record that is zero, or is as put left it.
func (s *spares[T]) get() *T {
	if t, ok := s.pool.Get().(*T); ok {
		return t
	}
	return new(T)
}

// put takes a record that nothing else refers to.
func (s *spares[T]) put(t *T) { s.pool.Put(t) }

// recycle is put, after zeroing the record.
func (s *spares[T]) recycle(t *T) {
	var zero T
	*t = zero
	s.put(t)
}
