// Guestsocket joins its standard streams to a WebSocket, a line for each message.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/coder/websocket"
)

func main() {
	ctx := context.Background()
	conn, _, err := websocket.Dial(ctx, os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("connected")
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			_ = conn.Write(ctx, websocket.MessageText, lines.Bytes()) // reading fails too
		}
	}()
	for {
		_, message, err := conn.Read(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", message)
	}
}
