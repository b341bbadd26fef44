package proxy

// HasLostReplies reports whether a reply on an open connection was discarded.
func (p *Proxy) HasLostReplies() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.sessions {
		if s.lostReplies {
			return true
		}
	}
	return false
}
