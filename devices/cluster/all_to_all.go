package cluster

import "context"

// AllToAll sends each other rank r the bytes of data from send[r][0] to send[r][1], and puts what that rank sends this one at
// receive[r]. Both must expect the same length, which may be 0. What is sent may overlap. After an error, data must not be reused.
func (g *Group) AllToAll(ctx context.Context, data []byte, send, receive [][2]int) error {
	x := &exchange{data: data, done: make(chan struct{}, 1)}
	// In each turn, the ranks whose numbers add up to it meet. So each pair meets once, and no rank has two peers at a time.
	for turn := range g.size {
		peer := (turn - g.rank + g.size) % g.size
		r := round{peer: peer, send: span{send[peer][0], send[peer][1]}, receive: span{receive[peer][0], receive[peer][1]}}
		if peer != g.rank && (r.send.begin < r.send.end || r.receive.begin < r.receive.end) {
			x.rounds = append(x.rounds, r)
		}
	}
	return g.run(ctx, x)
}
