package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestAllToAll(t *testing.T) {
	message := func(from, to int) []byte { return bytes.Repeat([]byte{byte(16*from + to)}, (from+2*to)%4) } // some are empty
	for size := 1; size <= 6; size++ {
		err := errors.Join(onAll(size, time.Minute, func(g *Group) error {
			var data []byte
			send, receive := make([][2]int, size), make([][2]int, size)
			place := func(content []byte) [2]int {
				data = append(data, content...)
				return [2]int{len(data) - len(content), len(data)}
			}
			for peer := range size {
				send[peer] = place(message(g.rank, peer))
				receive[peer] = place(make([]byte, len(message(peer, g.rank))))
			}
			if err := g.AllToAll(t.Context(), data, send, receive); err != nil {
				return err
			}
			for peer, at := range receive {
				if got := data[at[0]:at[1]]; peer != g.rank && !bytes.Equal(got, message(peer, g.rank)) {
					return fmt.Errorf("rank %d got %v from rank %d", g.rank, got, peer)
				}
			}
			return nil
		})...)
		if err != nil {
			t.Errorf("%d ranks: %v", size, err)
		}
	}
}
