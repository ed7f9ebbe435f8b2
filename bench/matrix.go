package main

func matrixSuite() {}
