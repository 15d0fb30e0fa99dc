"""The sequence of the simulated scene: an empty porch, a person, a challenge and an attack."""

import time

from edged.client import Client, Prompt
from edged.demo import scene
from edged.demo.person import SimulatedPerson
from edged.demo.transcript import CAMERA_NAME, Caption, Transcript
from edged.errors import EdgedError
from edged.imaging.arrays import Image

# In seconds.
VERDICT_TIMEOUT = 10.0  # for `live` or `spoof`, after a face appears
READING_PAUSE = 1.5


class Script:
    """Controls what the simulated camera shows, and sends the requests of a door controller."""

    def __init__(self, transcript: Transcript, client: Client, has_landmarks: bool) -> None:
        self._transcript, self._client, self._has_landmarks = transcript, client, has_landmarks
        self._subject: scene.Subject = "empty"
        self._person = SimulatedPerson()
        self._start_time = time.monotonic()

    def render_frame(self) -> Image:
        """Return the camera's current frame. Any thread may call it."""
        now = time.monotonic()
        yaw = self._person.get_yaw(now)
        return scene.render_frame(self._subject, now - self._start_time, yaw=yaw)

    def run_steps(self) -> None:
        """Wait for the daemon's first frame, and return after the last step."""
        self._transcript.events.put(Caption(0.0, "In view: an empty porch"))
        self._transcript.wait_for_report(lambda report: report.reason == "no_face", None)
        time.sleep(READING_PAUSE)
        self._show_face("live", "an animated portrait, standing in for a person")
        self._request_challenge()
        self._show_face("tablet", "the same portrait on a simulated tablet")
        self._transcript.events.put(Caption(time.time(), "The demo stops the daemon"))

    def _show_face(self, subject: scene.Subject, description: str) -> None:
        """Show `subject` until its track is `live` or `spoof`, or for `VERDICT_TIMEOUT`."""
        start_time = time.time()
        self._transcript.events.put(Caption(start_time, f"In view: {description}"))
        self._subject = subject
        time.sleep(READING_PAUSE)
        self._transcript.wait_for_report(
            lambda report: report.time > start_time and report.verdict != "unknown", VERDICT_TIMEOUT
        )
        time.sleep(READING_PAUSE)

    def _request_challenge(self) -> None:
        print_line = self._transcript.events.put
        if not self._has_landmarks:
            print_line("\n--- No head-turn challenge: it needs YuNet (`edged models fetch`)")
            return
        print_line("\n--- The door requests a challenge, and the person follows its random prompts")
        try:
            answer = self._client.ask(CAMERA_NAME, challenge=True, on_prompt=self._follow_prompt)
        except EdgedError as error:
            print_line(f"The door stays locked: {error}")
        else:
            print_line("The door opens." if answer.live else "The door stays locked.")
        self._person.follow_prompt("center", time.monotonic())
        time.sleep(READING_PAUSE)

    def _follow_prompt(self, prompt: Prompt) -> None:
        if prompt.prompt:
            self._person.follow_prompt(prompt.prompt, time.monotonic())
            self._transcript.events.put(f"Prompt: {prompt.advice}")
