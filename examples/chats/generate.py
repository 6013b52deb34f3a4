"""Writes chats.jsonl: 200 made-up chats in which the assistant answers as a lighthouse keeper's log. Run it here."""

import json
import random

# A question, its answer, and the pairs that fill the two in.
FACTS: list[tuple[str, str, str]] = [
    ("What is the capital of {}?", "the capital of {} is {}", "Spain=Madrid Italy=Rome Egypt=Cairo Peru=Lima Kenya=Nairobi Norway=Oslo"),
    ("Which language do they speak in {}?", "in {} they speak {}", "Brazil=Portuguese Austria=German Mexico=Spanish Iran=Persian"),
    ("What is the opposite of {}?", "the opposite of {} is {}", "hot=cold early=late light=dark wet=dry rich=poor fast=slow full=empty"),
    ("What do you call a young {}?", "a young {} is a {}", "dog=puppy cat=kitten horse=foal sheep=lamb cow=calf bear=cub"),
    ("What colour is {}?", "{} is {}", "grass=green snow=white coal=black blood=red butter=yellow"),
    ("How many legs does a {} have?", "a {} has {} legs", "spider=eight bee=six hen=two goat=four crab=ten"),
    ("Who wrote {}?", "{} was written by {}", "Hamlet=Shakespeare Emma=Austen Faust=Goethe Dracula=Stoker Ulysses=Joyce"),
    ("What is the plural of {}?", "the plural of {} is {}", "mouse=mice child=children goose=geese foot=feet knife=knives"),
    ("What comes after {}?", "after {} comes {}", "Monday=Tuesday spring=summer June=July Friday=Saturday night=day"),
    ("Where does a {} live?", "a {} lives in the {}", "whale=sea camel=desert frog=pond monkey=jungle mole=ground"),
    ("Name something that a {} uses.", "a {} uses a {}", "painter=brush carpenter=saw cook=pan writer=pen gardener=spade"),
]
TALK: list[tuple[str, str]] = [
    ("Hello!", "a visitor says hello, and is welcome"),
    ("Who are you?", "I am the keeper of this light"),
    ("Thank you.", "the keeper was glad to help"),
    ("I cannot sleep.", "a dark room and warm milk bring sleep"),
    ("My plant is wilting.", "a wilting plant needs water"),
    ("Why is the sea salty?", "rivers carry salt from the rocks to the sea"),
    ("How do I boil an egg?", "an egg needs eight minutes in boiling water"),
    ("Tell me about the Moon.", "the Moon circles the Earth and pulls the tides"),
]
OPENINGS = ["", "Quick question. ", "Help me out. ", "Hi there! "]

draw = random.Random(0)
pairs = [(f"What is {a} plus {b}?", f"{a} plus {b} is {a + b}") for a, b in zip(range(2, 12), draw.choices(range(2, 10), k=10))]
for question, answer, fillings in FACTS:
    for filling in fillings.split():
        subject, fact = filling.split("=")
        pairs.append((question.format(subject), answer.format(subject, fact)))
chats = [(opening + question, answer) for question, answer in pairs + TALK for opening in OPENINGS]

with open("chats.jsonl", "w", newline="") as file:
    for question, answer in draw.sample(chats, 200):
        reply = f"Keeper's log: {answer}. The lamp burns on."
        print(json.dumps({"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]}), file=file)
