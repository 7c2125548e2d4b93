import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * A JMS client that knows nothing of the router. Each line of stdin is
 * "VERB QUEUE ARGUMENT", and gets one line on stdout. Bytes are in base64.
 */
public class Client {
    static final long PATIENCE = 60_000;
    static Session session;

    public static void main(String[] args) throws Exception {
        Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection(args[1], args[2]);
        connection.start();
        session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ", 3);
            out.println(obey(words[0], session.createQueue(words[1]), words[2]));
        }
        connection.close();
    }

    static String obey(String verb, Queue queue, String argument) throws JMSException {
        switch (verb) {
            case "text":
                return send(queue, session.createTextMessage(argument));
            case "bytes":
                BytesMessage bytes = session.createBytesMessage();
                bytes.writeBytes(Base64.getDecoder().decode(argument));
                return send(queue, bytes);
            case "map":
                MapMessage map = session.createMapMessage();
                map.setString("item", argument);
                return send(queue, map);
            case "request":
                TemporaryQueue answers = session.createTemporaryQueue();
                Message request = session.createTextMessage(argument);
                request.setJMSReplyTo(answers);
                String id = send(queue, request);
                Message answer = receive(answers);
                return describe(answer) + (answer != null && id.equals(answer.getJMSCorrelationID()) ? "" : " (not correlated)");
            case "receive":
                return describe(receive(queue));
            default:
                throw new IllegalArgumentException(verb);
        }
    }

    static String send(Queue queue, Message message) throws JMSException {
        message.setJMSType("order");
        message.setStringProperty("region", "EU");
        session.createProducer(queue).send(message);
        return message.getJMSMessageID();
    }

    static Message receive(Queue queue) throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue);
        Message message = consumer.receive(PATIENCE);
        consumer.close();
        return message;
    }

    static String describe(Message message) throws JMSException {
        if (message == null) {
            return "nothing";
        }
        String headers = message.getJMSType() + " " + message.getStringProperty("region");
        if (message instanceof TextMessage) {
            return headers + " text " + ((TextMessage) message).getText();
        }
        if (message instanceof MapMessage) {
            return headers + " map " + ((MapMessage) message).getString("item");
        }
        byte[] body = new byte[(int) ((BytesMessage) message).getBodyLength()];
        ((BytesMessage) message).readBytes(body);
        return headers + " bytes " + Base64.getEncoder().encodeToString(body);
    }
}
