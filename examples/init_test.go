package examples_test

import "github.com/trainhost/trainhost/internal/test/tooltest"

func init() { tooltest.CollectSeldom() }
