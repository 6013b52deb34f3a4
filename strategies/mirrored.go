package strategies

// mirroredKind gives every replica a copy of each mirrored variable, and has
// each apply the same update. Replicas that share memory may share one copy.
var mirroredKind = kind{}
