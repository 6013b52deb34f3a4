package strategies

import "fmt"

// defaultKind is one replica on all of the device's cores. It applies the same
// rules as the others, so that what works here works on any number of replicas.
var defaultKind = kind{
	checkReplicas: func(replicas int) error {
		if replicas > 1 {
			return fmt.Errorf("the default strategy has one replica, not %d; use --strategy mirrored", replicas)
		}
		return nil
	},
}
