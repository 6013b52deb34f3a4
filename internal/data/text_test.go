package data

import "testing"

func TestTextWindows(t *testing.T) {
	config := written(t, "a.txt", "abcabcab\r\nécba")
	config.Window, config.Stride, config.ValidationSplit = 3, 2, 0.3
	set := loadSet(t, config, characters)
	expect(t, whole(set.Train).x(), "int32[4, 3]", 1, 2, 3, 3, 1, 2, 2, 3, 1, 3, 1, 2)
	expect(t, whole(set.Train).y(), "int32[4, 3]", 2, 3, 1, 1, 2, 3, 3, 1, 2, 1, 2, 0)
	expect(t, whole(set.Train).Column("y").Mask, "bool[4, 3]", 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1)
	expect(t, whole(set.Test).x(), "int32[1, 3]", 4, 3, 2)
	expect(t, whole(set.Test).y(), "int32[1, 3]", 3, 2, 1)
	expectSameTest(t, set, config)
	if name := set.Encoding.Column("y").ClassName(4); name != "é" {
		t.Errorf("character 4 is %q", name)
	}
	expect(t, openWith(t, set.Encoding, written(t, "b.txt", "abca").Train, "x").x(), "int32[2, 3]", 1, 2, 3, 2, 3, 1)
	expectRefusal(t, set.Encoding, written(t, "b.txt", "abc\nab?ca").Train, "line 2 has the character '?'")
	expectRefusal(t, set.Encoding, written(t, "b.txt", "abc").Train, "a window needs 4")
	expectError(t, config, classes, "starts with an embedding")
}
