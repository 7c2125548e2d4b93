package amqp

// RabbitMQ's cluster name is the same at sites that were set up alike, so a virtual
// host is known by a random text that it keeps. The STOMP bridge takes the same steps.
//
// The ID is the body of the oldest message in the queue wasmrouter.identity, which is
// durable and has the one argument x-queue-type = classic. To learn it:
//
//  1. Declare the exclusive queue wasmrouter.identity.lock (x-queue-type = classic) on a
//     connection made for the purpose. While another connection has it, try again.
//  2. Declare wasmrouter.identity, and send it a random text as bytes, NOT persistent.
//  3. Read up to that text. The first body is the ID, as it stands. Acknowledge all but that one.
//  4. Hand the first back, and disconnect in good order, which frees the lock.
//
// The message is not persistent, so neither exported definitions nor a copy of the disk
// gives a second broker the same ID. A user who may not do all this gets no ID.
