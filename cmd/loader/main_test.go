package main

import (
	"testing"

	"warehouse-loader/internal/loadertest"
)

func TestMain(m *testing.M) { loadertest.Main(m) }
